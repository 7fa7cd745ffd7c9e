"""The graph, read from Airflow's serialized DAGs. No DAG file is needed."""

import json
import zlib
from functools import cache
from typing import Any
from uuid import UUID

from airflow.models.dag import DagModel
from airflow.models.serialized_dag import SerializedDagModel as Serialized
from sqlalchemy import select
from sqlalchemy.orm import Session

from aftershock.core.declaration import decode
from aftershock.core.declaration_keys import HEAD_KEY, STEPS_KEY
from aftershock.core.graph import Graph
from aftershock.core.model import Dag, Layout
from aftershock.core.snapshot import DagState

_DEFAULT_ARGS = ("dag", "default_args", "__var")


class Declarations:
    """Decodes a DAG again only when its hash changes, and gives the same Graph while none has."""

    def __init__(self) -> None:
        self.states: dict[str, DagState] = {}
        self._graph = Graph([])
        self._hashes: dict[str, str] = {}
        self._dags: dict[str, Dag] = {}
        self._layouts: dict[str, Layout] = {}

    def graph(self, session: Session) -> Graph:
        rows = session.connection().execute(_latest_versions()).all()
        self.states = {row.dag_id: DagState(row.is_paused, row.is_stale, row.max_active_runs or 16) for row in rows}
        hashes = {row.dag_id: row.dag_hash for row in rows}
        if hashes != self._hashes:
            changed = [row.id for row in rows if self._hashes.get(row.dag_id) != row.dag_hash]
            kept = {name: dag for name, dag in self._dags.items() if hashes.get(name) == self._hashes[name]}
            self._dags = dict(sorted({**kept, **self._read(session, changed)}.items()))
            in_use = {dag.layout for dag in self._dags.values()}
            self._layouts = {key: layout for key, layout in self._layouts.items() if layout in in_use}
            self._hashes = hashes
            if self._dags != self._graph.dags:
                self._graph = Graph(self._dags.values())
        return self._graph

    def _read(self, session: Session, versions: list[UUID]) -> dict[str, Dag]:
        compressed = Serialized._data_compressed.is_not(None)
        heads = select(Serialized.id, Serialized.dag_id, _entry(HEAD_KEY), compressed).where(
            Serialized.id.in_(versions)
        )
        dags = {}
        for version, dag_id, head, is_compressed in session.execute(heads).all():
            if is_compressed:
                entries = serialized_data(session, version)["dag"].get("default_args", {}).get("__var", {})
                head, steps = entries.get(HEAD_KEY), entries.get(STEPS_KEY)
            if head:
                query = select(_entry(STEPS_KEY)).where(Serialized.id == version)
                read_steps = (lambda: steps) if is_compressed else (lambda: session.scalars(query).one())  # noqa: B023
                dags[dag_id] = decode(dag_id, head, read_steps, self._layouts)
        return dags


@cache
def shared_declarations() -> Declarations:
    """For a process that has no Mirror, and one thread: the scheduler."""
    return Declarations()


def serialized_data(session: Session, version: UUID) -> Any:
    query = select(Serialized._data, Serialized._data_compressed).where(Serialized.id == version)
    data, compressed = session.execute(query).one()
    return json.loads(zlib.decompress(compressed)) if compressed else data


def _entry(key: str) -> Any:
    return Serialized._data[(*_DEFAULT_ARGS, key)].as_string()


@cache
def _latest_versions() -> Any:
    versions = Serialized.__table__.alias()
    newest = select(versions.c.id).where(versions.c.dag_id == DagModel.dag_id).order_by(versions.c.created_at.desc())
    columns = DagModel.dag_id, DagModel.is_paused, DagModel.is_stale, DagModel.max_active_runs
    return select(*columns, Serialized.id, Serialized.dag_hash).join_from(
        DagModel, Serialized, Serialized.id == newest.limit(1).correlate(DagModel).scalar_subquery()
    )
