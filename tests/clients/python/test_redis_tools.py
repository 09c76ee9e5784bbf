"""redis-cli and redis-benchmark, against the server that pytest-redis starts from --redis-exec."""

import csv
import os
import re
import subprocess
from pathlib import Path

import pexpect
import pytest
from pytest_redis.executor import RedisExecutor
from redis import Redis


class Tools:
    def __init__(self, server: RedisExecutor) -> None:
        self.address = ["-h", server.host, "-p", str(server.port)]

    def run(self, program: str, *flags: str, stdin: str = "") -> str:
        command = [f"{os.environ['REDIS_BIN']}/{program}", *self.address, *flags]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    def cli_in_terminal(self, *flags: str) -> "pexpect.spawn[str]":
        return pexpect.spawn(
            f"{os.environ['REDIS_BIN']}/redis-cli",
            [*self.address, *flags],
            env={"TERM": "xterm", "REDISCLI_HISTFILE": os.devnull},
            dimensions=(24, 300),
            encoding="utf-8",
        )


@pytest.fixture
def tools(redis_proc: RedisExecutor, redisdb: Redis) -> Tools:
    """Tools aimed at a server that holds 300 small strings and a larger key of each type."""
    redisdb.mset({f"small:{number}": "x" for number in range(300)})
    redisdb.set("text", "x" * 1000)
    redisdb.rpush("list", *range(11))
    redisdb.sadd("set", *range(12))
    redisdb.hset("hash", mapping={str(number): number for number in range(13)})
    redisdb.zadd("ranks", {str(number): number for number in range(14)})
    for number in range(15):
        redisdb.xadd("events", {"number": number})
    return Tools(redis_proc)


def test_pytest_redis_connects_over_the_unix_socket(redisdb: Redis) -> None:
    assert Path(redisdb.get_connection_kwargs()["path"]).is_socket()
    assert redisdb.client_info()["flags"] == "U"


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("XACK ", r"key group (?i:id) \[(?i:id) \.\.\.\]"),
        ("XRANGE events ", r"start end \[COUNT count\]"),
        ("XGROUP CREATE events ", r"group \S+ \[MKSTREAM\]"),
    ],
)
def test_hints_appear_while_typing(tools: Tools, typed: str, hint: str) -> None:
    with tools.cli_in_terminal() as cli:
        cli.expect("> ")
        cli.send(typed)
        cli.expect(hint)


def test_scan(tools: Tools) -> None:
    keys = tools.run("redis-cli", "--scan", "--pattern", "small:*").split()
    assert set(keys) == {f"small:{number}" for number in range(300)}


def test_bigkeys(tools: Tools) -> None:
    report = tools.run("redis-cli", "--bigkeys")
    sizes = dict(re.findall(r'Biggest +\w+ found "(\w+)" has (\d+)', report))
    expected = {"text": 1000, "list": 11, "set": 12, "hash": 13, "ranks": 14, "events": 15}
    assert {key: int(size) for key, size in sizes.items()} == expected


def test_memkeys(tools: Tools) -> None:
    report = tools.run("redis-cli", "--memkeys")
    sizes = dict(re.findall(r'Biggest +\w+ found "(\w+)" has (\d+) bytes', report))
    assert set(sizes) == {"text", "list", "set", "hash", "ranks", "events"}
    assert int(sizes["text"]) >= 1000


def test_stat(tools: Tools) -> None:
    with tools.cli_in_terminal("--stat", "-i", "0.05") as cli:
        # Keys, memory, clients, blocked clients, requests (and their growth), connections.
        cli.expect(r"306 +[\d.]+[KMG] +\d+ +0 +\d+ \(\+[1-9]\d*\) +\d+")


def test_pipe(tools: Tools, redisdb: Redis) -> None:
    commands = "".join(f"XADD piped * number {number}\r\n" for number in range(20_000))
    assert "errors: 0, replies: 20000" in tools.run("redis-cli", "--pipe", stdin=commands)
    assert redisdb.xlen("piped") == 20_000


def test_default_benchmark(tools: Tools, redisdb: Redis) -> None:
    report = csv.DictReader(tools.run("redis-benchmark", "-n", "500", "--csv").splitlines())
    workloads = {row["test"].split()[0] for row in report}
    assert workloads >= {"PING_INLINE", "SET", "LRANGE_600", "SPOP", "ZPOPMIN", "MSET", "XADD"}
    assert redisdb.get("counter:__rand_int__") == b"500"
    assert redisdb.xlen("mystream") == 500
