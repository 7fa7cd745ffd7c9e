"""Making `airflow backfill create` wait its turn on SQLite.

It reads and then writes inside a savepoint. SQLite cannot let such a transaction wait, so it fails at once if anything
else is writing, as the scheduler and the reconciler do on seeing the backfill's first run.
"""

from typing import Any

from airflow import settings
from sqlalchemy import Connection, Engine, event


def lock_before_savepoints() -> None:
    if not event.contains(Engine, "savepoint", _take_write_lock):
        event.listen(Engine, "savepoint", _take_write_lock)


def _take_write_lock(connection: Connection, name: str | None) -> None:
    # In a task, Airflow has removed its engine, and any other is the user's.
    if connection.dialect.name == "sqlite" and connection.engine is vars(settings).get("engine"):
        driver: Any = connection.connection.driver_connection
        if not driver.in_transaction:
            driver.execute("BEGIN IMMEDIATE")
