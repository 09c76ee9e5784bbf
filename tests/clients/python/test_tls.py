"""redis-py, and so OpenSSL, against xrill's TLS port, with client certificates and a user."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry


def openssl_request(folder: Path, name: str, *options: str) -> None:
    """Writes NAME.key and NAME.crt."""
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", f"/CN={name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("tls")
    openssl_request(path, "ca", "-addext", "keyUsage=keyCertSign")
    leaf = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    openssl_request(path, "server", *leaf, "-addext", "subjectAltName=IP:127.0.0.1")
    openssl_request(path, "client", *leaf)
    return path


@pytest.fixture(scope="module")
def port(folder: Path) -> Iterator[int]:
    command = [os.environ["XRILL"], "--bind", "127.0.0.1", "--port", "0", "--tls-port", "auto"]
    command += ["--tls-cert-file", "server.crt", "--tls-key-file", "server.key"]
    command += ["--tls-ca-cert-file", "ca.crt", "--user", "default off"]
    command += ["--user", "worker on >secret ~jobs +@stream +@connection"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            ready = next(line for line in server.stdout if "Ready to accept connections" in line)
            yield int(ready.rsplit(":", 1)[1])
        finally:
            server.terminate()


def connect(folder: Path, port: int, protocol: int, *, certified: bool) -> redis.Redis:
    return redis.Redis(
        host="127.0.0.1",
        port=port,
        username="worker",
        password="secret",
        protocol=protocol,
        retry=Retry(NoBackoff(), retries=0),
        ssl=True,
        ssl_ca_certs=str(folder / "ca.crt"),
        ssl_certfile=str(folder / "client.crt") if certified else None,
        ssl_keyfile=str(folder / "client.key") if certified else None,
    )


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_user_works_within_its_rights(folder: Path, port: int, protocol: int) -> None:
    with connect(folder, port, protocol, certified=True) as client:
        fields = {b"payload": os.urandom(1_000_000)}
        entry = client.xadd("jobs", fields)
        assert client.xrange("jobs", entry, entry) == [(entry, fields)]
        with pytest.raises(redis.exceptions.NoPermissionError):
            client.xlen("other")


def test_a_client_without_a_certificate_is_refused(folder: Path, port: int) -> None:
    with pytest.raises(redis.exceptions.ConnectionError):
        connect(folder, port, 2, certified=False).ping()
