"""Finding needs under which some task could never run.

Steps may need each other freely as long as every loop leads into the past. So loops between steps are
found first, and only their tasks are unrolled, over a stretch of time, to see where each loop leads.
"""

from collections.abc import Iterator
from typing import NamedTuple

from aftershock.core.calendars import sample_periods
from aftershock.core.graph import Graph, Node
from aftershock.core.model import Task
from aftershock.core.needs import Link, Need

_MAX_UNROLLED = 60_000
_LAPS = 40


class Cycle(NamedTuple):
    #: Each task needs the next. The last is the first again, or a later period of its step if `endless`.
    path: list[Task]
    need: Need
    endless: bool


def find_cycles(graph: Graph) -> Iterator[Cycle]:
    """One cycle for each knot of steps that has any."""
    for knot in _knots(graph):
        if cycle := _unroll(graph, knot):
            yield cycle


def _knots(graph: Graph) -> Iterator[set[Node]]:
    """Sets of steps that all need each other, in some period. One tenant stands for all that share its steps."""
    import rustworkx

    steps: rustworkx.PyDiGraph[Node, None] = rustworkx.PyDiGraph()
    places: dict[Node, int] = {}
    todo = [
        graph.node(dag.id, step) for group in graph.groups for dag in [*group.values()][:1] for step in dag.layout.steps
    ]
    for node in todo:
        places[node] = steps.add_node(node)
    for node in todo:
        for _, upstream, _ in graph.links(node):
            if upstream is not None:
                if upstream not in places:
                    places[upstream] = steps.add_node(upstream)
                    todo.append(upstream)
                steps.add_edge(places[node], places[upstream], None)
    for component in rustworkx.strongly_connected_components(steps):
        if len(component) > 1 or steps.has_edge(component[0], component[0]):
            yield {steps[place] for place in component}


def _unroll(graph: Graph, knot: set[Node]) -> Cycle | None:
    nodes = sorted(knot, key=lambda node: node.rank)
    edges = {
        node: [(need, other, rule) for need, other, rule in graph.links(node) if other in knot and other and rule]
        for node in nodes
    }
    rules = [rule for links in edges.values() for _, _, rule in links]
    # With nothing that looks ahead, a task's inputs never end later than it does, so there is no drift to
    # follow, and a loop can only close over needs that reach the reader's own end.
    ahead = max(
        rule.theirs.end(inputs[-1]) - rule.mine.end(period)
        for rule in set(rules)
        for period in sample_periods(rule.mine)
        for inputs in [rule.inputs(period) or [rule.theirs.index(rule.mine.start(period)) - 1]]
    )
    longest = max((node.dag.calendar for node in nodes), key=lambda on: on.usual_length)
    began = max(
        (node.dag.calendar.start(first) for node in nodes if (first := node.dag.first_of(node.step.name))), default=0
    )
    first = longest.index(began) if began else sample_periods(longest)[0]
    uniform = all(rule.shifts is not None for rule in rules)
    laps = 1 if uniform and ahead <= 0 else _LAPS if uniform else 400
    since = longest.start(first)
    finished: set[tuple[Node, int]] = set()
    for lap in range(first, first + laps):
        end = longest.end(lap)
        floor = since if ahead > 0 else end - 1
        ceiling = end + (len(nodes) + 2) * 2 * max(ahead, 0)
        for node in nodes:
            root = node, node.dag.calendar.index(end - 1)
            if node.first <= root[1] <= node.last and (cycle := _descend(edges, root, finished, floor, ceiling)):
                return cycle
        if len(finished) > _MAX_UNROLLED:
            break
    return None


def _descend(
    edges: dict[Node, list[tuple[Need, Node, Link]]],
    root: tuple[Node, int],
    finished: set[tuple[Node, int]],
    floor: float,
    ceiling: float,
) -> Cycle | None:
    """A depth-first walk over inputs that end after `floor`. A walk that gets past `ceiling` never turns back."""

    def inputs(node: Node, period: int) -> Iterator[tuple[Need, tuple[Node, int]]]:
        for need, other, rule in edges[node]:
            for needed in reversed(rule.inputs(period)):
                if needed < other.first or other.dag.calendar.end(needed) <= floor:
                    break
                if needed <= other.last:
                    yield need, (other, needed)

    path = {root: inputs(*root)}
    while path:
        at = next(reversed(path))
        need, to = next(path[at], (None, root))
        if need is None:
            finished.add(at)
            del path[at]
        elif to in path:
            walked = list(path)
            return Cycle([_task(*each) for each in [*walked[walked.index(to) :], to]], need, endless=False)
        elif to[0].dag.calendar.end(to[1]) > ceiling:
            if to[0].dag.last is None and (lap := _first_lap([*path, to])):
                return Cycle(lap, need, endless=True)
        elif to not in finished:
            path[to] = inputs(*to)
    return None


def _first_lap(walked: list[tuple[Node, int]]) -> list[Task]:
    """The first stretch of a walk that comes back to a step in a later period, through open-ended steps alone."""
    seen: dict[Node, int] = {}
    for place, (node, period) in enumerate(walked):
        if node.dag.last is not None:
            seen.clear()
        elif node in seen and walked[seen[node]][1] < period:
            return [_task(*each) for each in walked[seen[node] : place + 1]]
        else:
            seen[node] = place
    return []


def _task(node: Node, period: int) -> Task:
    return Task(node.dag.id, node.step.name, period)
