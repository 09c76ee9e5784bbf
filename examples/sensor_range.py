"""An entry's ID is its time, so XRANGE is a time-range query. On redis-py."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from statistics import mean
from typing import Any

from redis import Redis

STREAM = "sensor:boiler"
MIDNIGHT = datetime(2025, 1, 15, tzinfo=UTC)


def unix_ms(time: datetime) -> int:
    return int(time.timestamp() * 1000)


def readings(redis: Redis, start: datetime, end: datetime) -> Iterator[float]:
    """The readings from `start` up to but not including `end`, fetched a page at a time."""
    first, last = str(unix_ms(start)), str(unix_ms(end) - 1)
    while True:
        page: Any = redis.xrange(STREAM, first, last, count=25)
        if not page:
            return
        yield from (float(fields["celsius"]) for _id, fields in page)
        first = "(" + page[-1][0]


def main() -> None:
    redis = Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    redis.delete(STREAM)
    day = [60 + minute % 97 / 10 for minute in range(24 * 60)]
    with redis.pipeline(transaction=False) as pipeline:
        for minute, celsius in enumerate(day):
            taken_at = unix_ms(MIDNIGHT + timedelta(minutes=minute))
            pipeline.xadd(STREAM, {"celsius": celsius}, id=f"{taken_at}-*")
        pipeline.execute()

    morning = list(readings(redis, MIDNIGHT.replace(hour=9), MIDNIGHT.replace(hour=11)))
    assert morning == day[9 * 60 : 11 * 60]
    print(f"09:00 to 11:00: {len(morning)} readings, mean {mean(morning):.2f} C")

    newest: Any = redis.xrevrange(STREAM, count=1)
    assert float(newest[0][1]["celsius"]) == day[-1]


if __name__ == "__main__":
    main()
