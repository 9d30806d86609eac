"""What rows put on a stage: workloads, configurations of Tierce, and servers of their own."""

import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from stage import PROGRAMS, TIERCE, TRACES, Absent, Process, Stage, free_port

MIXED = 0  # as a value's size


def workload(stage: Stage, order: str, keys: int, count: int = 0, value: int = 100,
             ids: bytes = b"") -> Path:
    path = stage.path("requests")
    with path.open("wb") as file:
        subprocess.run([PROGRAMS / "generate", f"order={order}", f"keys={keys}", f"count={count}",
                        f"value={value}"], input=ids, stdout=file, check=True)
    return path


def trace(stage: Stage, name: str) -> tuple[Path, int]:
    """The trace as a workload, and the number of its keys."""
    source = TRACES / f"{name}.txt.zst"
    if not source.exists():
        raise Absent(f"there is no {source.name}; TIERCE_TRACES names the directory of traces")
    ids = subprocess.run(["zstd", "-dc", source], capture_output=True, check=True).stdout
    keys = max(map(int, ids.split())) + 1
    return workload(stage, "trace", keys, len(ids), ids=ids), keys


def config(stage: Stage, entries: int, l2: dict[str, str] | None = None, broker: str = "",
           **cache: object) -> Path:
    """One cache, "bench", with a TTL, and with a broker the rule for bench/client.h's events."""
    document: dict[str, object] = {"caches": {"bench": {
        "max_entries": entries, "max_size": "unlimited", "ttl": "1h", **cache}}}
    if l2:
        document["l2"] = l2
    if broker:
        document["bus"] = {"broker": broker}
        document["rules"] = [{"topic": "user:changed", "cache": "bench", "key": "{key}"}]
    return stage.write(document)


def new_l2(stage: Stage, size: str = "256MiB") -> dict[str, str]:
    return {"path": str(stage.path("l2")), "max_size": size}


def new_endpoint() -> str:
    return f"tcp://127.0.0.1:{free_port()}"


@dataclass
class Broker:
    endpoint: str
    http: int
    process: Process


def broker(stage: Stage) -> Broker:
    port, http = free_port(), free_port()
    endpoint = f"tcp://127.0.0.1:{port}"
    command = [TIERCE, "broker", "--data", stage.path("broker"), "--listen", endpoint,
               "--http", f"127.0.0.1:{http}"]
    return Broker(endpoint, http, stage.serve("the broker", command, port))


def redis(stage: Stage, tcp: bool = False) -> Path | int:
    address: Path | int = free_port() if tcp else stage.path("sock")
    listen = ["--port", address] if tcp else ["--port", 0, "--unixsocket", address]
    stage.serve("Redis", ["redis-server", "--bind", "127.0.0.1", "--save", "", *listen], address)
    return address


def memcached(stage: Stage) -> Path:
    address = stage.path("sock")
    stage.serve("memcached", ["memcached", "-u", "root", "-t", 1, "-s", address], address)
    return address


def postgres(stage: Stage) -> str:
    """Returns what to connect to. Commits do not wait for the disk, which would hide the caches."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not versions:
        raise Absent("PostgreSQL's server is not installed")
    data = stage.path("pg")
    data.mkdir(0o700)
    user = "postgres" if os.getuid() == 0 else None
    if user:
        shutil.chown(data, user)
    initdb = stage.start("initdb", [versions[-1], "-N", "-A", "trust", "-U", "bench", data],
                         user=user)
    if initdb.child.wait() != 0:
        raise initdb.failure()
    server = versions[-1].with_name("postgres")
    command = [server, "-D", data, "-k", data, "-h", "", "-p", 5432, "-F"]
    stage.serve("PostgreSQL", command, data / ".s.PGSQL.5432", stop=signal.SIGQUIT, user=user)
    database = f"host={data} port=5432 user=bench dbname=postgres"
    stage.start("pg_isready", ["sh", "-c", 'until pg_isready -d "$0"; do sleep 0.1; done',
                               database]).child.wait(30)
    return database
