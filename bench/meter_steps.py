"""Steps with the meter example's needs and next to no work, whose results show whether they read the right inputs."""

from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any

STEPS = ("ingest", "screen", "consumption", "summary")
Read = Callable[[str, date], int]


def result(step: str, month: date, read: Read) -> int:
    if step == "ingest":
        return (month.year * 12 + month.month) ** 2
    if step == "screen":
        return read("ingest", month) + read("correction", month)
    if step == "consumption":
        return read("screen", month) - read("screen", (month - timedelta(days=1)).replace(day=1))
    return 2 * read("consumption", month)


def run(root: str, ti: Any, logical_date: Any) -> None:
    results, month = Results(Path(root, ti.dag_id)), logical_date.date()
    results.write(ti.task_id, month, result(ti.task_id, month, results.read))


class Results:
    """One DAG's. A missing one reads as 0, so a task that starts too early gives a wrong result."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def read(self, step: str, month: date) -> int:
        file = self._folder / f"{step}@{month:%Y-%m}"
        return int(file.read_text() or 0) if file.exists() else 0

    def write(self, step: str, month: date, value: int) -> None:
        (self._folder / f"{step}@{month:%Y-%m}").write_text(str(value))

    def fill(self, months: list[date]) -> None:
        for month in months:
            for step in STEPS:
                self.write(step, month, result(step, month, self.read))

    def wrong(self, months: list[date]) -> list[str]:
        tasks = ((step, month) for month in months for step in STEPS)
        return [f"{step}@{month}" for step, month in tasks if self.read(step, month) != result(step, month, self.read)]
