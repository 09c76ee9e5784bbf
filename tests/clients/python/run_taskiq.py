"""taskiq-redis's stream broker: results, failures, and taking over an abandoned task."""

import asyncio
import logging
import os

from redis.asyncio import Redis
from taskiq.api import run_receiver_task
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

URL = os.environ["REDIS_URL"]
broker = RedisStreamBroker(URL, idle_timeout=1000, xread_block=100).with_result_backend(
    RedisAsyncResultBackend(URL, result_ex_time=60)
)


@broker.task(task_name="divide")
async def divide(dividend: int, divisor: int) -> int:
    return dividend // divisor


async def main() -> None:
    redis = Redis.from_url(URL)
    await broker.startup()
    abandoned = await divide.kiq(84, 2)
    assert await redis.xreadgroup("taskiq", "dead-worker", {"taskiq": ">"})
    await asyncio.sleep(1.1)
    worker = asyncio.create_task(run_receiver_task(broker))

    tasks = [await divide.kiq(number * 3, 3) for number in range(20)]
    results = [await task.wait_result(check_interval=0.02) for task in tasks]
    assert [result.return_value for result in results] == list(range(20))
    assert (await abandoned.wait_result()).return_value == 42

    failure = await (await divide.kiq(1, 0)).wait_result()
    assert isinstance(failure.error, ZeroDivisionError)

    while (await redis.xpending("taskiq", "taskiq"))["pending"]:
        await asyncio.sleep(0.02)
    worker.cancel()
    await broker.shutdown()
    await redis.aclose()
    print("taskiq: 22 tasks done, none pending")


if __name__ == "__main__":
    logging.disable()  # taskiq logs the failure that this program asks for.
    asyncio.run(asyncio.wait_for(main(), timeout=60))
