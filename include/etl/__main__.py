"""Play the external jobs of dags/etl.yaml until interrupted."""

import argparse
import logging
import os
import signal
import threading

from aftershock.events.client import EventsClient
from include.etl.worker import HttpLink, Link, RedisLink, serve


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m include.etl", description=__doc__)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--url", help="Airflow's address; the token is read from $AFTERSHOCK_TOKEN")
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
        link = HttpLink(EventsClient(args.url, os.environ.get("AFTERSHOCK_TOKEN")), args.pipeline)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    serve(link, stop, args.scale, args.flaky)


if __name__ == "__main__":
    main()
