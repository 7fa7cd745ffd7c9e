"""One DAG's steps by periods."""

from bisect import bisect_left

from aftershock.core.model import Dag, Task
from aftershock.core.period_names import periods_named
from aftershock.service.views import Viewer
from aftershock.service.views_types import Grid, GridColumn

#: A leap year of days fits.
MAX_COLUMNS = 400


def grid(viewer: Viewer, dag: Dag, around: str | None = None) -> Grid:
    """The newest periods, or those around one that is named."""
    overview, name = viewer.overview, dag.calendar.name
    periods = overview.periods(dag.id)
    # A blast radius reaches into the period that has begun and is not due yet, so that is shown too.
    begun = range(dag.last_due(overview.now) + 1, dag.calendar.index(overview.now) + 1)
    periods = sorted({*periods, *filter(dag.has_period, begun[:MAX_COLUMNS])})
    start = max(len(periods) - MAX_COLUMNS, 0)
    if around:
        middle = bisect_left(periods, periods_named(around, dag.calendar).start)
        start = min(start, max(middle - MAX_COLUMNS // 2, 0))
    stop = start + MAX_COLUMNS
    return {
        "dag": dag.id,
        "steps": dag.layout.order,
        "columns": [_column(viewer, dag, period) for period in periods[start:stop]],
        "older": name(periods[start - 1]) if start else None,
        "newer": name(periods[stop]) if stop < len(periods) else None,
    }


def _column(viewer: Viewer, dag: Dag, period: int) -> GridColumn:
    run, steps = viewer.overview.snapshot.run(dag.id, period), dag.steps_in(period)
    # Most columns are settled or have no run, and cost nothing per task.
    if run and run.settled and (dag.id, period) not in viewer.marked:
        states = "d" * len(steps)
    elif run is None and (dag.id, period) not in viewer.marked:
        states = "w" * len(steps)
    else:
        states = viewer.letters(Task(dag.id, step, period) for step in steps)
    if len(steps) < len(dag.layout.order):
        by_step = dict(zip(steps, states, strict=True))
        states = "".join(by_step.get(step, "-") for step in dag.layout.order)
    return {"period": dag.calendar.name(period), "run_id": run.run_id if run else None, "states": states}
