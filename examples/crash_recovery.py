"""A worker dies with jobs in hand, and another takes them over with XAUTOCLAIM. On redis-py."""

import multiprocessing
import os
import signal
import time
from typing import Any

from redis import Redis

STREAM, GROUP = "jobs", "workers"
ABANDONED_AFTER_MS = 200


def connect() -> Redis:
    return Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)


def read(redis: Redis, consumer: str, count: int) -> list[tuple[str, dict[str, str]]]:
    reply: Any = redis.xreadgroup(GROUP, consumer, {STREAM: ">"}, count=count)
    return [entry for _stream, entries in reply for entry in entries]


def finish(redis: Redis, entries: list[tuple[str, dict[str, str]]]) -> list[int]:
    for entry_id, _fields in entries:
        redis.xack(STREAM, GROUP, entry_id)
    return [int(fields["job"]) for _id, fields in entries]


def take_five_and_die() -> None:
    redis = connect()
    finish(redis, read(redis, "doomed", count=5)[:2])
    os.kill(os.getpid(), signal.SIGKILL)


def reclaim(redis: Redis, consumer: str) -> list[int]:
    """Finishes every job that has been pending for too long, a page at a time."""
    finished: list[int] = []
    cursor = "0-0"
    while True:
        page: Any = redis.xautoclaim(STREAM, GROUP, consumer, ABANDONED_AFTER_MS, cursor, count=2)
        cursor, entries, _deleted = page
        finished += finish(redis, entries)
        if cursor == "0-0":
            return finished


def main() -> None:
    redis = connect()
    redis.delete(STREAM)
    redis.xgroup_create(STREAM, GROUP, mkstream=True)
    for job in range(10):
        redis.xadd(STREAM, {"job": job})

    doomed = multiprocessing.Process(target=take_five_and_die)
    doomed.start()
    doomed.join()
    assert doomed.exitcode == -signal.SIGKILL

    assert finish(redis, read(redis, "survivor", count=100)) == [5, 6, 7, 8, 9]
    assert redis.xpending(STREAM, GROUP)["consumers"] == [{"name": "doomed", "pending": 3}]

    time.sleep(ABANDONED_AFTER_MS / 1000 + 0.05)
    recovered = reclaim(redis, "survivor")
    assert recovered == [2, 3, 4]
    assert redis.xpending(STREAM, GROUP)["pending"] == 0
    print(f"recovered jobs {recovered} from the crashed worker")


if __name__ == "__main__":
    main()
