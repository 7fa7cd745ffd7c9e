"""The body of every step in the harness. The cluster's workers run a copy of this file, as `include.hashing`."""

import hashlib
import time
from pathlib import Path
from uuid import uuid4


def name_of(dag, step, start):
    """As a command would take it."""
    return f"{dag}.{step}@{start:%Y-%m-%dT%H:%M}"


def digest(name, revision, inputs):
    """`inputs` are the outputs that the task read, by task name."""
    return hashlib.sha256(repr((name, revision, sorted(inputs.items()))).encode()).hexdigest()


class Store:
    """For each task: its `output`, the `revision` of its source data, and a `poison` that fails its next try."""

    def __init__(self, root):
        self._folder = Path(root, "output")
        self._folder.mkdir(exist_ok=True)

    def read(self, name, kind):
        path = self._folder / f"{name}.{kind}"
        return path.read_text() if path.exists() else ""

    def write(self, name, kind, text):
        draft = self._folder / f"draft-{uuid4()}"
        draft.write_text(text)
        draft.replace(self._folder / f"{name}.{kind}")

    def take_poison(self, name):
        try:
            (self._folder / f"{name}.poison").unlink()
        except FileNotFoundError:
            return False
        return True

    def compute(self, name, inputs):
        return digest(name, self.read(name, "revision"), {each: self.read(each, "output") for each in inputs})


def step(ti, period, inputs, seconds):
    store, name = Store("."), name_of(ti.dag_id, ti.task_id, period.start)
    needed = []
    for target, periods in inputs.items():
        dag, _, other = target.rpartition(".")
        needed += [name_of(dag or ti.dag_id, other, each.start) for each in periods]
    result = store.compute(name, needed)
    store.write(name, "output", "half written")
    time.sleep(seconds)
    if store.take_poison(name):
        raise RuntimeError("This try was poisoned.")
    store.write(name, "output", result)
