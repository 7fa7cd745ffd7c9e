"""The reconciler's sign of life, kept in Airflow's own job table."""

import socket
import time
from typing import Literal

from airflow.configuration import conf
from airflow.jobs.job import Job
from sqlalchemy import func, insert, select, update
from sqlalchemy.orm import Session

from aftershock.metadb.sessions import reading, to_datetime

JOB_TYPE = "AftershockReconcilerJob"
BEAT_EVERY = 5
STALE_AFTER = 45
Component = Literal["reconciler", "scheduler", "dag-processor"]


def heartbeat_age(session: Session, job_type: str = JOB_TYPE) -> float | None:
    """Seconds since any running reconciler (or other job) last got through its loop. None if there is none."""
    running = (Job.job_type == job_type, Job.state == "running")
    latest = session.scalar(select(func.max(Job.latest_heartbeat)).where(*running))
    return None if latest is None else max(0.0, time.time() - latest.timestamp())


def silences(*components: Component) -> dict[Component, float | None]:
    """Those of the components that are not beating, each with the age of its last heartbeat if it has one."""
    jobs: dict[Component, tuple[str, float]] = {
        "reconciler": (JOB_TYPE, STALE_AFTER),
        "scheduler": ("SchedulerJob", conf.getint("scheduler", "scheduler_health_check_threshold")),
        "dag-processor": ("DagProcessorJob", conf.getint("dag_processor", "health_check_threshold")),
    }
    with reading() as session:
        ages = {name: heartbeat_age(session, jobs[name][0]) for name in components}
    return {name: age for name, age in ages.items() if age is None or age >= jobs[name][1]}


def stopped() -> list[Component]:
    """Which of the two components that every waiting task depends on are not beating."""
    return list(silences("reconciler", "scheduler"))


def beat(session: Session, job_id: int | None) -> int:
    """Returns the id to beat under next time."""
    now = to_datetime(time.time())
    alive = {"state": "running", "latest_heartbeat": now, "end_date": None}
    if job_id and session.connection().execute(update(Job).where(Job.id == job_id).values(alive)).rowcount:
        return job_id
    new = insert(Job).values(job_type=JOB_TYPE, start_date=now, hostname=socket.gethostname(), **alive)
    return int(session.connection().execute(new).inserted_primary_key[0])  # type: ignore[index]


def sign_off(session: Session, job_id: int | None = None) -> None:
    """Mark one job as ended, or with no id every job, which only the owner of a stopped Airflow may do."""
    which = Job.state == "running" if job_id is None else Job.id == job_id
    session.execute(update(Job).where(which).values(state="success", end_date=to_datetime(time.time())))
