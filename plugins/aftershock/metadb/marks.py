"""What we remember, in places that Airflow provides: acceptances and seals with their run, history in a Variable."""

import json
from collections.abc import Collection, Mapping

from airflow.models.dagrun import DagRun
from airflow.models.task_state_store import TaskStateStoreModel as Store
from airflow.models.variable import Variable
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from aftershock.core.snapshot import Run
from aftershock.metadb.sessions import in_batches

_ACCEPTED = "aftershock.accepted"
_SEAL = "aftershock.seal"
_HISTORY = "aftershock_history"
History = dict[str, list[tuple[float, float]]]


def read_acceptances(session: Session, runs: Collection[Run]) -> dict[tuple[int, str, int], float]:
    """When each (run, step, try) was accepted. Accepting counts as a clear, so other runs have none."""
    found = {}
    for ids in in_batches([run.id for run in runs if run.clears]):
        rows = select(Store.dag_run_id, Store.task_id, Store.value).where(
            Store.key == _ACCEPTED, Store.dag_run_id.in_(ids)
        )
        for run, step, value in session.execute(rows):
            mark = json.loads(value)
            found[run, step, mark["try"]] = mark["at"]
    return found


def write_acceptances(session: Session, run: DagRun, tries: Mapping[str, int], at: float, user: str) -> None:
    session.execute(delete(Store).where(Store.dag_run_id == run.id, Store.key == _ACCEPTED, Store.task_id.in_(tries)))
    for step, number in tries.items():
        value = json.dumps({"try": number, "at": at, "by": user})
        session.add(
            Store(dag_run_id=run.id, dag_id=run.dag_id, run_id=run.run_id, task_id=step, key=_ACCEPTED, value=value)
        )


def read_seals(session: Session) -> dict[int, str]:
    rows = session.execute(select(Store.dag_run_id, Store.value).where(Store.key == _SEAL))
    return {run: json.loads(value) for run, value in rows}


def write_seals(session: Session, seals: Mapping[Run, str]) -> None:
    """A seal only saves reading, so one whose run is busy or gone is simply not written."""
    for runs in in_batches(list(seals)):
        ours = select(DagRun.id).where(DagRun.id.in_([run.id for run in runs]))
        free = set(session.scalars(ours.with_for_update(key_share=True, skip_locked=True)))
        session.execute(delete(Store).where(Store.key == _SEAL, Store.dag_run_id.in_(free)))
        session.add_all(
            Store(
                dag_run_id=run.id,
                dag_id=run.dag,
                run_id=run.run_id,
                task_id="",
                key=_SEAL,
                value=json.dumps(seals[run]),
            )
            for run in runs
            if run.id in free
        )


def read_history(session: Session) -> History:
    variable = session.scalar(select(Variable).where(Variable.key == _HISTORY))
    stored = json.loads(variable.val or "{}") if variable else {}
    return {dag: [(since, until) for since, until in spans] for dag, spans in stored.items()}


def write_history(session: Session, changes: History) -> None:
    variable = session.scalar(select(Variable).where(Variable.key == _HISTORY).with_for_update())
    if variable is None:
        description = "The periods that have had a finished run, so that Aftershock never reruns a deleted one unasked."
        session.add(variable := Variable(key=_HISTORY, val="{}", description=description))
    variable.val = json.dumps({**json.loads(variable.val or "{}"), **changes})
