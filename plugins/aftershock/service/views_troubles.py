"""What has failed and what is stale, across all DAGs, ranked by blast radius."""

from collections import Counter
from collections.abc import Iterable
from typing import get_args
from weakref import WeakKeyDictionary

from aftershock.core.graph import Graph
from aftershock.core.model import Task
from aftershock.core.overview import Overview, State
from aftershock.service.views import Viewer
from aftershock.service.views_types import Trouble, Troubles

#: Each radius is a walk of the graph, so only this many of the likeliest tasks of each kind are measured.
MAX_RANKED = 500
#: For each graph: the latest period of every calendar, and the radii that were measured up to those periods.
_radii: WeakKeyDictionary[Graph, tuple[list[int], dict[Task, int]]] = WeakKeyDictionary()


def troubles(viewer: Viewer, limit: int) -> Troubles:
    overview = viewer.overview
    counts, hidden = dict.fromkeys(get_args(State), 0), dict.fromkeys(get_args(State), 0)
    for (dag_id, state), count in _tally(overview).items():
        (counts if dag_id in viewer.visible else hidden)[state] += count
    holds_up, stale = Counter(overview.blocked.values()), overview.checkpoint.stale
    return {
        "dags": sum(dag_id in viewer.visible for dag_id in viewer.graph.dags),
        "counts": counts,
        "hidden": hidden,
        "failures": _ranked(viewer, sorted(overview.failed, key=lambda task: -holds_up[task]), limit),
        "stale": _ranked(viewer, sorted(viewer.graph.in_order(stale), key=lambda task: not stale[task].direct), limit),
    }


def _ranked(viewer: Viewer, likeliest_first: Iterable[Task], limit: int) -> list[Trouble]:
    graph = viewer.graph
    latest = [dag.calendar.index(viewer.horizon) for dag in graph.dags.values()]
    if graph not in _radii or _radii[graph][0] != latest:
        _radii[graph] = latest, {}
    radii = _radii[graph][1]
    tasks = [task for task in likeliest_first if viewer.sees(task)][:MAX_RANKED]
    radii |= {task: len(viewer.radius(task)) for task in tasks if task not in radii}
    return [{**viewer.item(task), "radius": radii[task]} for task in sorted(tasks, key=lambda t: -radii[t])[:limit]]


def _tally(overview: Overview) -> Counter[tuple[str, State]]:
    """Each DAG's tasks by state. Pages poll this, so what is merely waiting is never listed."""
    snapshot = overview.snapshot
    tally: Counter[tuple[str, State]] = Counter()
    tally.update((task.dag, "failed") for task in overview.failed)
    tally.update((task.dag, "blocked") for task in overview.blocked)
    tally.update((task.dag, "stale") for task in overview.checkpoint.stale)
    for dag in overview.graph.dags.values():
        total = successes = running = 0
        for period in overview.periods(dag.id):
            run, steps = snapshot.run(dag.id, period), dag.steps_in(period)
            total += len(steps)
            if run and run.settled:
                successes += len(steps)
            elif run:
                attempts = list(filter(None, map(snapshot.attempts(run).get, steps)))
                successes += sum(attempt.state == "success" for attempt in attempts)
                running += sum(attempt.is_live for attempt in attempts if attempt.state)
        tally[dag.id, "done"], tally[dag.id, "running"] = successes - tally[dag.id, "stale"], running
        tally[dag.id, "waiting"] = total - successes - running - tally[dag.id, "failed"] - tally[dag.id, "blocked"]
    return tally
