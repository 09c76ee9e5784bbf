"""streaq, which calls a library of Lua functions: results, delays, retries, chains and aborts."""

import asyncio
import os
import time

import anyio
from streaq import StreaqRetry, TaskStatus, Worker

worker = Worker(redis_url=os.environ["REDIS_URL"], handle_signals=False)


@worker.task
async def double(number: int) -> int:
    return number * 2


@worker.task
async def succeed_on_third_try() -> int:
    if succeed_on_third_try.context.tries < 3:
        raise StreaqRetry("not yet", delay=0)
    return succeed_on_third_try.context.tries


async def check() -> None:
    tasks = [double.enqueue(number) for number in range(20)]
    await worker.enqueue_many(tasks)
    assert [(await task.result()).result for task in tasks] == list(range(0, 40, 2))

    started = time.time()
    delayed = await double.enqueue(4).start(delay=1)
    assert (await delayed.result()).result == 8
    assert time.time() - started >= 0.99

    retried = await succeed_on_third_try.enqueue()
    assert (await retried.result()).result == 3

    chained = await double.enqueue(1).then(double).then(double)
    assert (await chained.result()).result == 8

    distant = await double.enqueue(0).start(delay=3600)
    assert await distant.status() == TaskStatus.SCHEDULED
    assert await distant.abort()


async def main() -> None:
    async with anyio.create_task_group() as group:
        await group.start(worker.run_async)
        await check()
        group.cancel_scope.cancel()
    print("streaq: plain, delayed, retried, chained and aborted tasks behaved")


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main(), timeout=60))
