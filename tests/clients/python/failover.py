"""redis-py goes on writing while the leader is killed. Run it through examples/cluster.sh."""

import os
import signal
import time
from functools import partial
from pathlib import Path

from redis import Redis
from redis.backoff import ConstantBackoff, NoBackoff
from redis.exceptions import ConnectionError, MasterDownError, TimeoutError
from redis.retry import Retry
from redis.sentinel import Sentinel

HOST = "127.0.0.1"
SENTINELS = [(HOST, int(port)) for port in os.environ["SENTINEL_PORTS"].split()]
CLUSTER_DIR = Path(os.environ["CLUSTER_DIR"])
RETRY = Retry(ConstantBackoff(0.1), 300, (ConnectionError, TimeoutError, MasterDownError))


def ask_for_leader(address: tuple[str, int]) -> int | None:
    try:
        return int(Sentinel([address]).discover_master("mymaster")[1])
    except ConnectionError:
        return None


def find_leader() -> int:
    """Waits until all three nodes follow one leader, and returns its client port."""
    for hold in CLUSTER_DIR.glob("*/hold"):
        hold.unlink()
    while True:
        port, *others = {ask_for_leader(address) for address in SENTINELS}
        if port and not others:
            return port
        time.sleep(0.1)


def write_through_failover(client: Redis, key: str, leader: int, retry: Retry) -> None:
    """`retry` is the application's own, around each command."""
    pid = int((CLUSTER_DIR / f"{leader}/pid").read_text())
    # Were it to restart, it would pass on a client that never left it.
    (CLUSTER_DIR / f"{leader}/hold").touch()
    answered = []
    for number in (b"%d" % number for number in range(60)):
        if number == b"30":
            os.kill(pid, signal.SIGKILL)
        add = partial(client.xadd, key, {"number": number}, idmp=("writer", number))
        answered.append((retry.call_with_retry(add, lambda _: None), {b"number": number}))
    assert retry.call_with_retry(lambda: client.xrange(key), lambda _: None) == answered
    print(f"redis-py followed a failover {key}")


# The client's own `retry` would resend to the old address. Only a new command asks the sentinels.
for protocol in (2, 3):
    leader = find_leader()
    sentinel = Sentinel(SENTINELS, min_other_sentinels=2, sentinel_kwargs={"protocol": protocol})
    client = sentinel.master_for("mymaster", protocol=protocol)
    write_through_failover(client, f"by Sentinel's protocol, in RESP{protocol}", leader, RETRY)

leader = find_leader()
follower = next(port - 10 for _, port in SENTINELS if port - 10 != leader)
client = Redis.from_url(f"redis://{HOST}:{follower}", retry=RETRY)
write_through_failover(client, "through a follower", leader, Retry(NoBackoff(), 0))
