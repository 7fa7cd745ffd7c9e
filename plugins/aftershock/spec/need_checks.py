"""Checks on needs that take the whole project to make."""

from collections.abc import Callable, Iterable
from functools import cache

from aftershock.core.calendars import Calendar, sample_periods
from aftershock.core.cycles import find_cycles
from aftershock.core.errors import did_you_mean
from aftershock.core.graph import Graph
from aftershock.core.model import Dag
from aftershock.core.needs import Need, Overlap, Rule, Window, link
from aftershock.spec.problems import Place, Problems
from aftershock.spec.schema import MAX_WINDOW

_LAST_OF = {"day": "-1d", "week": "-1w", "month": "-1m", "quarter": "-1q", "year": "-1y", "hour": "-1h"}


def check_needs(graph: Graph, problems: Problems, is_elsewhere: Callable[[str], bool]) -> None:
    """`is_elsewhere` says of a pipeline that is not in the graph whether it exists all the same."""
    too_long = False
    was_broken = set(problems.broken)
    for group in graph.groups:
        dag = next(iter(group.values()))
        for (pipeline, _), readers in dag.layout.readers.items():
            # What a broken pipeline seems to lack may only be what could not be read of it.
            if pipeline and (pipeline in was_broken or (pipeline not in graph.pipelines and is_elsewhere(pipeline))):
                continue
            for _, need in readers:
                if fault := _fault(graph, group.values() if pipeline else [dag], need):
                    problems.error(Place(need.file, need.line), fault, dag.pipeline)
                    too_long |= "the limit of" in fault
    if too_long:
        graph = Graph(dag for dag in graph.dags.values() if dag.pipeline not in problems.broken)
    for cycle in find_cycles(graph):
        path = " needs ".join(map(graph.name, cycle.path[:40])) + (" ..." if len(cycle.path) > 40 else "")
        message = (
            f"These needs form a cycle that runs on into the future, so none can ever run: {path}, and so on. "
            "Need the past instead, or give the pipeline an `end` and say `after_end: waive`."
            if cycle.endless
            else f"These needs form a cycle, so none can ever run: {path}. Remove one, or give one `offset: -1`."
        )
        for pipeline in {graph.dags[task.dag].pipeline for task in cycle.path}:
            problems.error(Place(cycle.need.file, cycle.need.line), message, pipeline)


def _fault(graph: Graph, readers: Iterable[Dag], need: Need) -> str | None:
    if need.pipeline and need.pipeline not in graph.pipelines:
        return (
            f"Unknown pipeline '{need.pipeline}' in the need '{need.target}'."
            f"{did_you_mean(need.pipeline, graph.pipelines)} For a DAG defined in Python, add `hand_written: true`."
        )
    for dag in readers:
        upstreams = graph.upstream_dags(dag, need.pipeline)
        if not upstreams:
            return (
                f"'{need.pipeline}' has no tenant '{dag.tenant}'. Add it there, or override this need for that tenant."
            )
        having = [upstream for upstream in upstreams if need.step in upstream.layout.steps]
        if not having:
            hint = did_you_mean(need.step, upstreams[0].layout.steps)
            owners = [other.pipeline for other in graph.dags.values() if need.step in other.layout.steps]
            if owners and not need.pipeline and owners[0] != dag.pipeline:
                hint = f" Did you mean '{owners[0]}.{need.step}'?"
            return f"Unknown need '{need.target}': {upstreams[0].id} has no step '{need.step}'.{hint}"
        for upstream in having:
            if fault := _shape_fault(need.rule, dag.calendar, upstream.calendar) or _end_fault(dag, upstream, need):
                return fault.replace("{task}", need.target)
    return None


@cache
def _shape_fault(rule: Rule, mine: Calendar, theirs: Calendar) -> str | None:
    if isinstance(rule, Overlap) and theirs.usual_length > mine.usual_length * 1.1:
        return (
            f"'{{task}}' has longer periods ({theirs.kind}) than this step ({mine.kind}), so say which one is meant: "
            f"`window: {_LAST_OF.get(theirs.kind, '-1m')}` (the one before the one that holds my end), "
            "`offset: 0` (the latest that has ended) or `window: period` (the one that I lie in, once it has ended)."
        )
    each = link(rule, mine, theirs)
    if each.shifts is None and len(each.inputs(sample_periods(mine)[0])) > MAX_WINDOW:
        return f"This need spans more than the limit of {MAX_WINDOW:,} periods. Roll them up in a step between."
    if not isinstance(rule, Window) or each.shifts is not None:
        return None
    empty = [period for period in sample_periods(mine) if rule.is_empty(mine, period)]
    if len(empty) == len(sample_periods(mine)):
        return f"The {rule} is always empty, so it needs nothing. Put the earlier end first."
    # Counted from the period's end, `0ms` has already moved on to the next month on a month's last day.
    if overshot := [period for period in empty if rule.span(mine, period)[0] >= mine.end(period)]:
        unit = {"w": "week", "q": "quarter", "y": "year"}.get(rule.first.unit, "month")
        return (
            f"The {rule} is empty for {mine.name(overshot[0])}, because it counts from the moment the period ends. "
            f"For the {unit} so far, write `window: {unit}-to-date`."
        )
    return None


def _end_fault(dag: Dag, upstream: Dag, need: Need) -> str | None:
    if upstream.last is None or need.waive_after_end:
        return None
    if dag.last is not None:
        inputs = link(need.rule, dag.calendar, upstream.calendar).inputs(dag.last)
        if not inputs or inputs[-1] <= upstream.last:
            return None
    who = f"{dag.id} has no `end`, so it" if dag.last is None else f"{dag.id}@{dag.calendar.name(dag.last)}"
    return (
        f"{who} needs '{{task}}' past the end of {upstream.id} ({upstream.calendar.name(upstream.last)}). "
        "Move one `end`, or add `after_end: waive` to the need."
    )
