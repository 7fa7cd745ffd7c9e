"""A scratch Airflow on a PostgreSQL of its own, with the settings of `aftershock run`, started part by part."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psycopg

from aftershock.cli.local.home import USER, Home
from tests.builders import REPO
from tests.production.postgres import Postgres
from tests.production.processes import Process
from tests.stack import BIN, Stack, free_port, wait_until

_POSTGRES = {
    "shared_buffers": "1GB",
    "max_wal_size": "8GB",
    "shared_preload_libraries": "pg_stat_statements",
}


class Finished(NamedTuple):
    """A whole process."""

    seconds: float
    megabytes: float
    output: str


class Cluster(Stack):
    def __init__(self, root: Path, database_url: str) -> None:
        super().__init__(root)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        home = self._home = Home(self.home, self.root / "dags")
        self.home.mkdir(exist_ok=True)
        self.env |= home.configure(port, schedule=False)
        self.env |= {
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database_url,
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "86400",
            "NO_PROXY": "127.0.0.1",
            "PYTHONPATH": str(REPO),
        }
        self.database = psycopg.connect(database_url.replace("+psycopg", ""), autocommit=True)
        self.sql("create extension if not exists pg_stat_statements")
        self.components: dict[str, Process] = {}

    def sql(self, query: str, *values: object) -> list[Any]:
        cursor = self.database.execute(query, values or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str, *values: object) -> Any:
        return self.sql(query, *values)[0][0]

    def statements(self) -> int:
        """How many statements the database has run so far."""
        return int(self.value("select sum(calls) from pg_stat_statements where query not like '%pg_stat_statements%'"))

    def run(self, program: str, *words: str, codes: tuple[int, ...] = (0,)) -> Finished:
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            began = time.perf_counter()
            process = subprocess.Popen(
                [BIN / program, *words], cwd=self.root, env=self.env, stdout=output, stderr=errors
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if process.returncode not in codes:
                raise RuntimeError(f"{program} {' '.join(words)} failed:\n{output.read()[-2000:]}{errors.read()}")
            return Finished(seconds, usage.ru_maxrss / 1024, output.read())

    def seed(self, *words: str) -> None:
        self.run("python", "-m", "bench.seeding", *words)

    def probe(self, *words: str) -> Any:
        """What `bench.probes` found, in a process that has this Airflow's settings."""
        return json.loads(self.run("python", "-m", "bench.probes", *words).output.splitlines()[-1])

    @contextmanager
    def running(self, *names: str) -> Iterator[None]:
        try:
            for name in names:
                options = ["--skip-serve-logs"] * (name in ("scheduler", "triggerer"))
                command = [sys.executable, "-m", "airflow", name, *options]
                self.components[name] = Process(command, self.root / f"{name}.log", cwd=self.root, env=self.env)
                self.components[name].start()
            if "api-server" in names:
                self._log_in()
            yield
        finally:
            for name in names:
                self.components.pop(name).kill()

    def _log_in(self) -> None:
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=1800)

        def token() -> str | None:
            assert self.components["api-server"].is_running, self.components["api-server"].tail()
            try:
                self.http.get("/api/v2/version")
            except httpx.TransportError:
                return None
            login = {"username": USER, "password": self._home.password()}
            return self.api("POST", "/auth/token", json=login)["access_token"]

        self.http.headers["Authorization"] = f"Bearer {wait_until(token, 'the API server')}"


@contextmanager
def cluster(files: Mapping[str, str]) -> Iterator[Cluster]:
    """With a migrated database, and no DAG parsed or component started."""
    with tempfile.TemporaryDirectory(prefix="aftershock-bench-") as root, Postgres(settings=_POSTGRES) as postgres:
        made = Cluster(Path(root), postgres.url)
        made.write(files)
        made.run("airflow", "db", "migrate")
        with made.database:
            yield made
