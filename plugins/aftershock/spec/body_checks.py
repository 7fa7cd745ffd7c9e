"""Checks on what steps do, made without importing or running any of it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

from aftershock.core.calendars import DAY, Calendar, calendar, sample_periods
from aftershock.core.errors import AftershockError, did_you_mean
from aftershock.core.time_params import PLACEHOLDER, TimeParam, fill_time
from aftershock.spec.definition import Body, Definition
from aftershock.spec.problems import Place, Problems

_NEAR_MISS = re.compile(r"\$\{(?:[+-]\d+[A-Za-z]\w*|(?:start|end|period)_[a-z]+|param\.\w+)\}")


def check_bodies(definitions: Iterable[Definition], search_path: Sequence[Path], problems: Problems) -> None:
    missing = cache(lambda dotted: _missing(dotted, search_path))
    with_params: dict[int, list[str]] = {}
    for definition in definitions:
        if (steps := with_params.get(id(definition.bodies))) is None:
            steps = with_params[id(definition.bodies)] = []
            for name, body in definition.bodies.items():
                if definition.dag.layout.steps[name].skipped:
                    continue
                _check_code(body, missing, definition.dag.pipeline, problems)
                if _check_placeholders(definition, name, problems):
                    steps.append(name)
        else:
            # Tenants that share their steps differ only in their params.
            for name in steps:
                _check_placeholders(definition, name, problems)


def _check_placeholders(definition: Definition, step: str, problems: Problems) -> bool:
    """Returns whether the step uses params."""
    body, on = definition.bodies[step], definition.dag.calendar
    uses_params = False
    for key, text in _texts(body):
        if "${" not in text:
            continue
        uses_params |= "${params." in text
        filler = definition.filler(step, sample_periods(on)[0])
        at = 0
        try:
            for placeholder in PLACEHOLDER.finditer(text):
                at = placeholder.start()
                filler.value(placeholder)
                if placeholder["time"] and _repeats(placeholder[0], on):
                    raise AftershockError(
                        f"{placeholder[0]} names an hour by local time, and {on.zone} has one hour twice in autumn, "
                        f"so two periods would share it. Use ${{{placeholder['time']}_utc}}."
                    )
            if key == "sql":
                filler.sql(text)
        except AftershockError as error:
            tenant = f" (tenant {definition.dag.tenant})" if definition.dag.tenant and uses_params else ""
            problems.error(_place(body, key, text, at), f"{error}{tenant}", definition.dag.pipeline)
        for odd in _NEAR_MISS.finditer(text):
            if not PLACEHOLDER.fullmatch(odd[0]):
                message = (
                    f"{odd[0]} is not a time parameter or param, so it stays as typed. One looks like ${{-1d_ds}}."
                )
                problems.warn(_place(body, key, text, odd.start()), message)
    return uses_params


def _texts(body: Body) -> Iterator[tuple[str, str]]:
    def within(value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from within(each)

    yield body.kind, body.text
    yield from (("args", text) for text in within(body.spec.args))
    if wait := body.spec.wait_for:
        yield "wait_for", wait.file or wait.sql or ""


def _place(body: Body, key: str, text: str, at: int) -> Place:
    if key != body.kind:
        return body.origin.place((*body.path, key))
    start = body.text_place
    return Place(start.file, start.line + text.count("\n", 0, at))


@cache
def _repeats(placeholder: str, on: Calendar) -> bool:
    """Whether a placeholder tells hours apart, but not the two that share a local time."""
    found = PLACEHOLDER.fullmatch(placeholder)
    if not found or on.zone == "UTC" or on.usual_length >= DAY:
        return False
    param, days = TimeParam.parse(found["time"]), calendar("day", on.zone)
    for day in sample_periods(days):
        if days.end(day) - days.start(day) > DAY:
            periods = on.overlapping(days.start(day - 2), days.end(day + 2))
            texts = {param.span(on, period)[0]: fill_time(found, on, period) for period in periods}
            by_clock = sorted((on.local(at).replace(tzinfo=None), text) for at, text in texts.items())
            pairs = [(one[0] == other[0], one[1] == other[1]) for one, other in pairwise(by_clock)]
            return (True, True) in pairs and (False, True) not in pairs
    return False


def _check_code(body: Body, missing: Callable[[str], tuple[bool, str]], pipeline: str, problems: Problems) -> None:
    if body.kind not in ("python", "operator"):
        return
    is_error, message = missing(getattr(body.spec, body.kind))
    if message and is_error:
        problems.error(body.origin.place((*body.path, body.kind)), message, pipeline)
    elif message:
        problems.warn(body.origin.place((*body.path, body.kind)), message)


def _missing(dotted: str, search_path: Sequence[Path]) -> tuple[bool, str]:
    """Whether a dotted path surely leads nowhere, and what is wrong with it if anything seems to be."""
    *package, name = dotted.split(".")
    folder = next((each for each in search_path if _module(each, package[0]) or (each / package[0]).is_dir()), None)
    if folder is None:
        found = find_spec(package[0]) is not None
        return False, "" if found else f"'{package[0]}' is not in this project and is not installed here."
    for depth, part in enumerate(package, 1):
        module = _module(folder, part)
        if module and (depth == len(package) or module.name != "__init__.py"):
            source, wanted = module.read_text(errors="replace"), [*package, name][depth]
            if re.search(rf"\b{wanted}\b|import \*|__getattr__|globals\(\)", source):
                return False, ""
            defined = re.findall(r"^(?:def|class) (\w+)", source, re.MULTILINE) + re.findall(r'"(\w+)"[,\]]', source)
            return True, f"{module} has no '{wanted}'.{did_you_mean(wanted, defined)}"
        if not (folder / part).is_dir():
            return (
                True,
                f"There is no module {folder / part}.py.{did_you_mean(part, (p.stem for p in folder.iterdir()))}",
            )
        folder /= part
    return True, f"'{dotted}' names a module. Add the name of the function in it."


def _module(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name / "__init__.py", folder / f"{name}.py") if path.is_file()), None)
