"""A fixture that gives each test an xrill of its own, with the test controls on."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from redis import Redis


@pytest.fixture
def redis(tmp_path: Path) -> Iterator[Redis]:
    program = os.environ.get("XRILL", "xrill")
    command = [program, "--port", "auto", "--test-controls", "yes"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = next(line for line in server.stdout or [] if "Ready to accept" in line)
            port = int(re.findall(r"127\.0\.0\.1:(\d+)", ready)[0])
            with Redis("127.0.0.1", port, decode_responses=True) as client:
                yield client
        finally:
            server.terminate()
