"""Needs read from SQL."""

from collections.abc import Mapping, Sequence

from aftershock.core.needs import Need
from aftershock.spec.definition import Definition
from aftershock.spec.problems import Problems


def infer_needs(
    definitions: Sequence[Definition], unreadable: Mapping[str, str], problems: Problems
) -> dict[str, dict[str, tuple[Need, ...]]]:
    """The needs to add, by DAG id and step. `unreadable` holds the text of each pipeline that could not be read."""
    return {}
