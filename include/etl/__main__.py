"""Play the external jobs of dags/etl.yaml until interrupted."""

import argparse
import configparser
import logging
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx

from aftershock.cli.local.home import USER, Home
from aftershock.events.client import EventsClient
from include.etl.worker import HttpLink, Link, RedisLink, serve

log = logging.getLogger("include.etl")


def local_login() -> tuple[str, str]:
    """The address of the Airflow that `aftershock run` starts here, and a token for it. Waits until it is up."""
    home = Home(Path(os.environ.get("AIRFLOW_HOME", ".airflow")).expanduser(), Path("dags"))
    log.info("Looking for the Airflow in %s, which `aftershock run etl` starts.", home.folder)
    while True:
        config = configparser.ConfigParser()
        config.read(home.config)
        url = config.get("api", "base_url", fallback=None)
        if url and (password := home.password()):
            with suppress(httpx.HTTPError):
                answer = httpx.post(f"{url}/auth/token", json={"username": USER, "password": password}, trust_env=False)
                return url, answer.raise_for_status().json()["access_token"]
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m include.etl", description=__doc__)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--url", help="Airflow's address, with a token in $AFTERSHOCK_TOKEN (default: this project's)")
    where.add_argument("--redis", metavar="URL", help="such as redis://127.0.0.1:6379/0")
    parser.add_argument("--pipeline", default="etl", help="with --url")
    parser.add_argument("--stream", default="etl-events", help="with --redis")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each job's duration")
    parser.add_argument("--flaky", action="append", default=[], metavar="JOB", help="fail this job's first try")
    args = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("include").setLevel(logging.INFO)
    link: Link
    if args.redis:
        link = RedisLink(args.redis, args.stream)
    else:
        url, token = (args.url, os.environ.get("AFTERSHOCK_TOKEN")) if args.url else local_login()
        link = HttpLink(EventsClient(url, token), args.pipeline)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    log.info("Playing the external jobs. Ctrl-C stops it.")
    serve(link, stop, args.scale, args.flaky)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
