"""Keeps a month of sensor readings in little memory, and replays one day of it. On redis-py.

Nothing here asks for compression. xrill compresses entries once they are at rest and, if it has a
data folder, moves them to disk. Redis runs the same program with all of them in memory.
"""

import argparse
import math
import os
import random
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from redis import Redis

STREAM, GROUP = "sensor:greenhouse", "replay"
FIRST_DAY = datetime(2025, 1, 1, tzinfo=UTC)
DAYS, DAY_MS = 30, 86_400_000

Reading = tuple[str, dict[Any, Any]]


def midnight_ms(day: int) -> int:
    return int((FIRST_DAY + timedelta(days=day)).timestamp() * 1000)


def measure(day: int, interval: int) -> Iterator[Reading]:
    """A day's readings, each with its time as its ID. They are the same whenever it is asked."""
    noise = random.Random(day)
    for ms in range(0, DAY_MS, interval * 1000):
        sun = -math.cos(2 * math.pi * ms / DAY_MS)
        fields = {
            "celsius": f"{19 + 6 * sun + noise.gauss(0, 0.1):.1f}",
            "humidity": f"{65 - 15 * sun + noise.gauss(0, 0.5):.0f}",
            "lux": f"{max(0, 20_000 * sun) // 500 * 500:.0f}",
            "vent": "open" if sun > 0.5 else "closed",
        }
        yield f"{midnight_ms(day) + ms}-0", fields


def record(redis: Redis, day: int, interval: int) -> None:
    """Adds a day, and drops what is then over a month old."""
    with redis.pipeline(transaction=False) as pipeline:
        for entry_id, fields in measure(day, interval):
            pipeline.xadd(STREAM, fields, id=entry_id)
        pipeline.xtrim(STREAM, minid=midnight_ms(day + 1 - DAYS), approximate=False)
        pipeline.execute()


def replay(redis: Redis, day: int) -> Iterator[Reading]:
    """A group that starts at the day's first moment gets its readings as if they were new."""
    redis.xgroup_create(STREAM, GROUP, id=str(midnight_ms(day) - 1))
    try:
        while reply := redis.xreadgroup(GROUP, "analyst", {STREAM: ">"}, count=500, noack=True):
            streams: Any = reply
            for entry_id, fields in streams[0][1]:
                if int(entry_id.split("-")[0]) >= midnight_ms(day + 1):
                    return
                yield entry_id, fields
    finally:
        redis.xgroup_destroy(STREAM, GROUP)


def history_at_rest(redis: Redis) -> dict[str, Any]:
    """xrill's figures, once it has nothing left to compress. Redis has none."""
    while (history := redis.info("history")).get("history_packing_in_progress"):
        time.sleep(0.1)
    return history


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--interval", type=int, default=10, metavar="SECONDS", help="the time between readings"
    )
    interval = parser.parse_args().interval
    if not 1 <= interval <= 600:
        parser.error("the interval is from 1 to 600 seconds")

    redis = Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    redis.delete(STREAM)
    for day in range(DAYS + 1):
        record(redis, day, interval)
    length = redis.xlen(STREAM)
    assert length == DAYS * len(range(0, DAY_MS, interval * 1000))

    history = history_at_rest(redis)
    memory: Any = redis.memory_usage(STREAM, samples=0)
    print(f"{DAYS} days: {length:,} readings take {memory:,} bytes of memory")
    if history:
        ratio, on_disk = history["history_compression_ratio"], history["history_disk_bytes"]
        print(f"compressed {ratio} times, with {on_disk:,} bytes on disk")
        assert memory / length < 10

    replayed = list(replay(redis, day=14))
    assert replayed == list(measure(14, interval))
    warmest = max(float(fields["celsius"]) for _id, fields in replayed)
    print(f"replayed 15 January: {len(replayed):,} readings, at most {warmest} C")


if __name__ == "__main__":
    main()
