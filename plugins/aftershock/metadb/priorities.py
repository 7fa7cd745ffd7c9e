"""Setting the priority weights of task instances, which creates no DAG version."""

from collections.abc import Mapping
from typing import NamedTuple
from uuid import UUID

from airflow.models import TaskInstance
from sqlalchemy import bindparam, select, tuple_, update
from sqlalchemy.orm import Session

from aftershock.core.deadlines.weights import is_ours

#: A DAG id and a run id.
RunName = tuple[str, str]
#: By task id. None means that the task leads to no deadline.
Weights = Mapping[str, int | None]
_TABLE = TaskInstance.__table__
_TI = _TABLE.c
#: States from which a task can come up for a slot, with the weight that its row has now.
_TO_COME = ("scheduled", "up_for_retry", "up_for_reschedule", "deferred", "upstream_failed", "queued", "running")
_BATCH = 2000


class Change(NamedTuple):
    run: RunName
    weight: int


def wrong_weights(session: Session, wanted: Mapping[RunName, Weights]) -> dict[UUID, Change]:
    """The unfinished task instances whose weight differs from the wanted one. It only reads."""
    rows = session.execute(
        select(_TI.id, _TI.dag_id, _TI.run_id, _TI.task_id, _TI.priority_weight).where(
            _TI.dag_id.in_({dag_id for dag_id, _ in wanted}),
            _TI.run_id.in_({run_id for _, run_id in wanted}),
            tuple_(_TI.dag_id, _TI.run_id).in_(wanted),
            _TI.working_set.is_(True),
            _TI.state.is_(None) | _TI.state.in_(_TO_COME),
        )
    )
    changes = {}
    for row_id, dag_id, run_id, task_id, present in rows:
        weight = wanted[dag_id, run_id].get(task_id)
        if weight is None and is_ours(present):
            # It has stopped being urgent, and what Airflow first gave it is no longer known.
            weight = 1
        if weight is not None and weight != present:
            changes[row_id] = Change((dag_id, run_id), weight)
    return changes


def set_weights(session: Session, changes: Mapping[UUID, Change]) -> set[RunName]:
    """Never waits for a row. Returns the runs that still have a wrong weight, because someone else held its row."""
    ids, left = list(changes), dict(changes)
    for first in range(0, len(ids), _BATCH):
        free = session.scalars(
            select(_TI.id)
            .where(_TI.id.in_(ids[first : first + _BATCH]), _TI.working_set.is_(True))
            .with_for_update(skip_locked=True, key_share=True)
        ).all()
        if free:
            # A new weight is no news about the task, so its `updated_at` stays.
            session.execute(
                update(_TABLE)  # type: ignore[arg-type]
                .where(_TI.id == bindparam("row"))
                .values(priority_weight=bindparam("weight"), updated_at=_TI.updated_at),
                [{"row": row_id, "weight": left.pop(row_id).weight} for row_id in free],
            )
    return {change.run for change in left.values()}
