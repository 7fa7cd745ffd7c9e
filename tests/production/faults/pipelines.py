"""Random pipelines, and what each of their tasks needs, worked out without Aftershock."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from graphlib import TopologicalSorter

import yaml

from tests.production.faults.hashing import digest, name_of

START, DAYS = datetime(2026, 3, 1), 3


@dataclass
class Pipeline:
    name: str
    hours: int
    options: dict
    #: For each step, (pipeline, step, offset, count). With no offset, it is every period that overlaps.
    needs: dict = field(default_factory=dict)

    @property
    def periods(self):
        return range(DAYS * 24 // self.hours)

    def task(self, step, period):
        return name_of(self.name, step, START + timedelta(hours=period * self.hours))

    def inputs(self, step, period):
        for other, other_step, offset, count in self.needs[step]:
            latest = (period + 1) * self.hours // other.hours - 1
            wanted = range(period * self.hours // other.hours, latest + 1)
            if offset is not None:
                wanted = range(latest + offset, latest + offset + count)
            yield from (other.task(other_step, each) for each in wanted if each in other.periods)

    def text(self, rng):
        def need(other, step, offset, count):
            task = step if other is self else f"{other.name}.{step}"
            if offset is None:
                return task
            return {"task": task, "offset": offset, "count": count, **({"after_end": "waive"} if offset > 0 else {})}

        tasks = {
            step: {
                "python": "include.hashing.step",
                "args": {"seconds": rng.choice((0, 0, 1, 2))},
                "needs": [need(*each) for each in needs],
            }
            for step, needs in self.needs.items()
        }
        period = "day" if self.hours == 24 else f"{self.hours}h"
        span = {"start": START.date(), "end": (START + timedelta(DAYS - 1)).date()}
        return yaml.safe_dump(
            {"pipeline": self.name, "period": period, **span, **self.options, "tasks": tasks}, sort_keys=False
        )


class Estate:
    """Two pipelines, the second reading the first, and sometimes the first reading the second's past."""

    def __init__(self, prefix, rng):
        source = _random_pipeline(f"{prefix}_source", rng.choice((12, 24)), rng)
        report = _random_pipeline(f"{prefix}_report", 24, rng)
        for step in report.needs:
            if step == "a" or rng.random() < 0.5:
                offset, count = rng.choice(((None, 1), (None, 1), (-1, 2), (1, 1)))
                report.needs[step].append((source, rng.choice("ab"), offset, count))
        # No step of `report` reads `source.c`, so this closes no cycle.
        if "c" in source.needs and rng.random() < 0.7:
            source.needs["c"].append((report, rng.choice("ab"), -1, 1))
        self.dags = source.name, report.name
        self.files = {f"dags/{each.name}.yaml": each.text(rng) for each in (source, report)}
        self.inputs = {
            pipeline.task(step, period): sorted(set(pipeline.inputs(step, period)))
            for pipeline in (source, report)
            for step in pipeline.needs
            for period in pipeline.periods
        }
        #: Each after its inputs.
        self.tasks = list(TopologicalSorter(self.inputs).static_order())

    def with_radius(self, tasks):
        reached = set(tasks)
        for task in self.tasks:
            if not reached.isdisjoint(self.inputs[task]):
                reached.add(task)
        return reached

    def clean_run(self, store):
        """Every task's output after one run from scratch, on the source data as it is now."""
        outputs = {}
        for task in self.tasks:
            inputs = {each: outputs[each] for each in self.inputs[task]}
            outputs[task] = digest(task, store.read(task, "revision"), inputs)
        return outputs


def _random_pipeline(name, hours, rng):
    options = {
        "on_stale": rng.choice(("wait", "wait", "rerun", "proceed")),
        "dag": {"max_active_runs": rng.choice((1, 2, 16, 16))},
        "defaults": {"retry": {"max_attempts": rng.choice((1, 1, 2)), "initial_delay_seconds": 1}},
        **({"deadline": "10:00"} if rng.random() < 0.5 else {}),
    }
    pipeline = Pipeline(name, hours, options)
    steps = "abc" if hours == 24 else "ab"
    for place, step in enumerate(steps):
        needs = pipeline.needs[step] = [(pipeline, rng.choice(steps[:place]), None, 1)] if place else []
        if rng.random() < 0.5:
            count = rng.choice((1, 1, 2))
            needs.append((pipeline, rng.choice(steps[: place + 1]), -count, count))
    return pipeline
