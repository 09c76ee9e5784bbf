"""Crash recovery with no sleep, and retries with no proxy."""

from redis import Redis

FIVE_MINUTES = 300_000


def control(redis: Redis, command: str) -> None:
    redis.execute_command(*command.split())  # type: ignore[no-untyped-call]


def test_an_abandoned_job_is_reclaimed_after_five_minutes(redis: Redis) -> None:
    control(redis, "XRILL.CLOCK FREEZE")
    redis.xgroup_create("jobs", "workers", mkstream=True)
    job = redis.xadd("jobs", {"task": "resize"})
    redis.xreadgroup("workers", "crashed", {"jobs": ">"})

    control(redis, f"XRILL.CLOCK ADVANCE {FIVE_MINUTES - 1}")
    assert redis.xautoclaim("jobs", "workers", "rescuer", FIVE_MINUTES, justid=True) == []

    control(redis, "XRILL.CLOCK ADVANCE 1")
    assert redis.xautoclaim("jobs", "workers", "rescuer", FIVE_MINUTES, justid=True) == [job]


def test_a_lost_reply_duplicates_a_plain_write(redis: Redis) -> None:
    control(redis, "XRILL.FAULT ADD XADD DROP AFTER")
    redis.xadd("payments", {"order": "17"})  # redis-py reconnects and sends it again.
    assert redis.xlen("payments") == 2


def test_an_idempotent_producer_survives_a_lost_reply(redis: Redis) -> None:
    control(redis, "XRILL.FAULT ADD XADD DROP AFTER")
    redis.xadd("payments", {"order": "17"}, idmp=("checkout", b"order-17"))
    assert redis.xlen("payments") == 1
    assert redis.xinfo_stream("payments")["iids-duplicates"] == 1
