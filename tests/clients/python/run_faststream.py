"""FastStream: a consumer group that feeds a second stream, and its list and channel brokers."""

import asyncio
import logging
import os

from faststream.redis import RedisBroker, StreamSub
from redis.asyncio import Redis

URL = os.environ["REDIS_URL"]
broker = RedisBroker(URL, logger=logging.getLogger(__name__))
received: asyncio.Queue[int] = asyncio.Queue()


@broker.subscriber(stream=StreamSub("numbers", group="squarers", consumer="one"))
@broker.publisher(stream="squares")
async def square(number: int) -> int:
    return number**2


@broker.subscriber(stream=StreamSub("squares", last_id="0", batch=True))
async def collect(squares: list[int]) -> None:
    for number in squares:
        received.put_nowait(number)


@broker.subscriber(list="chores")
async def do_chore(number: int) -> None:
    received.put_nowait(number)


@broker.subscriber(channel="negate")
async def negate(number: int) -> int:
    return -number


async def main() -> None:
    await broker.start()
    for number in range(20):
        await broker.publish(number, stream="numbers")
    assert [await received.get() for _ in range(20)] == [number**2 for number in range(20)]

    await broker.publish(7, list="chores")
    assert await received.get() == 7

    answer = await broker.request(5, channel="negate")
    assert await answer.decode() == -5

    await broker.stop()
    async with Redis.from_url(URL) as redis:
        assert (await redis.xpending("numbers", "squarers"))["pending"] == 0
    print("FastStream: streams, a list and a request over channels behaved")


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main(), timeout=60))
