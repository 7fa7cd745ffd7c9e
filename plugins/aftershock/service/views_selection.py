"""Everything that the pages say about one task."""

from aftershock.core.model import Task
from aftershock.service.deadlines import deadlines_at_risk
from aftershock.service.views import Viewer
from aftershock.service.views_graph import impact_graph
from aftershock.service.views_types import Item, Selection


def selection(viewer: Viewer, task: Task) -> Selection:
    """`can_edit` and `metrics` depend on further rights, so they are left for the caller to fill in."""
    overview = viewer.overview
    radius = list(viewer.radius(task))
    trail: list[Item | None] = []
    for cause in overview.trail(task):
        if viewer.sees(cause):
            trail.append(viewer.item(cause))
        elif trail[-1:] != [None]:
            trail.append(None)
    is_trouble = overview.state(task) in ("failed", "blocked", "stale")
    risks = deadlines_at_risk(overview, [task]) if is_trouble else []
    return {
        "task": viewer.item(task),
        "trail": trail,
        "needs": viewer.groups(viewer.graph.needs(task)),
        "radius": viewer.groups(radius),
        "graph": impact_graph(viewer, task, radius),
        "deadlines": [risk for risk in risks if risk["dag"] in viewer.visible],
        "can_edit": False,
        "metrics": {},
    }
