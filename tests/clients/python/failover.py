"""redis-py goes on writing while the leader is killed. Run it through examples/cluster.sh."""

import os
import signal
import time
from pathlib import Path

from redis import Redis
from redis.backoff import ConstantBackoff
from redis.exceptions import ConnectionError, MasterDownError
from redis.retry import Retry
from redis.sentinel import Sentinel

HOST = "127.0.0.1"
SENTINELS = [(HOST, int(port)) for port in os.environ["SENTINEL_PORTS"].split()]
RETRY = Retry(ConstantBackoff(0.1), 300)


def ask_for_leader(address: tuple[str, int]) -> int | None:
    try:
        return int(Sentinel([address]).discover_master("mymaster")[1])
    except ConnectionError:
        return None


def find_leader() -> int:
    """Waits until all three nodes follow one leader, and returns its client port."""
    while True:
        port, *others = {ask_for_leader(address) for address in SENTINELS}
        if port and not others:
            return port
        time.sleep(0.1)


def write_through_failover(client: Redis, key: str, leader: int) -> None:
    pid = int(Path(os.environ["CLUSTER_DIR"], str(leader), "pid").read_text())
    answered = []
    for number in range(60):
        if number == 30:
            os.kill(pid, signal.SIGKILL)
        entry_id = client.xadd(key, {"number": number}, idmp=("writer", b"%d" % number))
        answered.append((entry_id, {b"number": b"%d" % number}))
    assert client.xrange(key) == answered
    print(f"redis-py followed a failover {key}")


for protocol in (2, 3):
    leader = find_leader()
    sentinel = Sentinel(SENTINELS, min_other_sentinels=2, sentinel_kwargs={"protocol": protocol})
    client = sentinel.master_for(
        "mymaster", protocol=protocol, retry=RETRY, retry_on_error=[MasterDownError]
    )
    write_through_failover(client, f"by Sentinel's protocol, in RESP{protocol}", leader)

leader = find_leader()
follower = next(port - 10 for _, port in SENTINELS if port - 10 != leader)
client = Redis.from_url(f"redis://{HOST}:{follower}", retry=RETRY, retry_on_error=[MasterDownError])
write_through_failover(client, "through a follower", leader)
