"""Checking a document against the schema, and putting what is wrong into plain words."""

from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from aftershock.core.errors import did_you_mean
from aftershock.spec.airflow_schema import REPLACED
from aftershock.spec.definition import Origin
from aftershock.spec.fields import Block
from aftershock.spec.problems import Problems
from aftershock.spec.yaml_tree import schema_key

Spec = TypeVar("Spec", bound=Block)
_MAX_REPORTED = 200
_EXAMPLES = {"period": "period: day", "tasks": "tasks:", "task": "task: STEP"}
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text (quote it if it starts with '{' or '[', or holds ': ')",
    "dict": "`key: value` lines",
    "model": "`key: value` lines",
    "list": "a list",
}


def validate(kind: type[Spec], origin: Origin, pipeline: str | None, problems: Problems) -> Spec | None:
    """The document as a spec. Values at fault are reported and dropped, so that later checks can report theirs."""
    tree = origin.tree
    try:
        return kind.model_validate(tree)
    except ValidationError as failure:
        errors = failure.errors()
    unknown = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
    messages = {error["loc"]: describe(kind, error) for error in errors[:_MAX_REPORTED]}
    for error in errors[:_MAX_REPORTED]:
        path = error["loc"]
        suggested = (messages.get(other, "") for other in unknown if other[:-1] == path[:-1])
        if error["type"] == "missing" and any(f"'{path[-1]}'?" in message for message in suggested):
            continue
        at_key = error["type"] in ("extra_forbidden", "missing") or path[-1:] == ("[key]",)
        problems.error(origin.place(path, key=at_key), messages[path], pipeline)
    for error in errors[:_MAX_REPORTED]:
        tree = _without(tree, error["loc"])
    try:
        return kind.model_validate(tree)
    except ValidationError:
        return None


def describe(kind: type[Block], error: ErrorDetails) -> str:
    path = error["loc"]
    key = next((str(part) for part in reversed(path) if isinstance(part, str) and "[" not in part), "")
    if error["type"] == "extra_forbidden":
        hint = f" {REPLACED[key]}" if key in REPLACED else did_you_mean(key, _keys_at(kind, path[:-1]))
        return f"Unknown key '{key}'.{hint}"
    if error["type"] == "missing":
        return f"`{key}` is missing. Add `{_EXAMPLES.get(key, f'{key}:')}`."
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "too_short":
        return f"`{key}` is empty. Add at least one."
    given = f", not '{error['input'][:80]}'" if isinstance(error["input"], str) else ""
    if error["type"] == "literal_error":
        return f"`{key}` must be {error['ctx']['expected']}{given}."
    expected = _EXPECTED.get(error["type"].partition("_")[0]) or error["msg"].removeprefix("Input should be ")
    return f"`{key}` must be {expected}{given}."


def _keys_at(kind: type[Block], path: Sequence[str | int]) -> list[str]:
    parts = iter(path)
    for part in parts:
        field = kind.model_fields.get(str(part))
        if field and (inner := _block_in(field.annotation)):
            kind = inner
            if part in ("tasks", "jobs", "tenants"):
                next(parts, None)
    return list(kind.model_fields)


def _block_in(annotation: Any) -> type[Block] | None:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, Block):
        return annotation
    return next(filter(None, map(_block_in, get_args(annotation))), None)


def _without(tree: Any, path: Sequence[str | int]) -> Any:
    """A copy of the tree less the key at the path; a list is cut short at the item at fault."""
    if not isinstance(tree, dict) or not path:
        return tree
    key = path[0] if path[0] in tree else next((each for each in tree if schema_key(each) == path[0]), None)
    if key is None:
        return tree
    inner = tree[key]
    rest = {each: value for each, value in tree.items() if each != key}
    if isinstance(inner, dict) and len(path) > 1 and isinstance(path[1], str) and path[1] != "[key]":
        return {**tree, key: _without(inner, path[1:])}
    if isinstance(inner, list) and len(path) > 1 and isinstance(path[1], int) and path[1] < len(inner):
        return {**tree, key: inner[: path[1]]}
    return rest
