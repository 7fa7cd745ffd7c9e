"""A measurement beside its alternative, the goal that it is held to, and the table of them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

HEADING = "| Work | Aftershock | Beside | Theirs | Goal | Result |\n|---|---|---|---|---|---|"


class WrongAnswer(Exception):
    """A run counts only if its answer is right."""


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise WrongAnswer(f"{what}: expected {str(wanted)[:500]}, found {str(found)[:500]}")


class Goal(NamedTuple):
    text: str
    #: From our median and theirs.
    is_met: Callable[[float, float], bool]


def faster(times: float) -> Goal:
    return Goal("ahead" if times == 1 else f"{times:g}x faster", lambda ours, theirs: ours * times <= theirs)


def within(share: float) -> Goal:
    return Goal(f"within {share:.0%}", lambda ours, theirs: ours <= theirs * (1 + share))


def within_seconds(seconds: float) -> Goal:
    return Goal(f"within {seconds:g} s", lambda ours, theirs: ours <= theirs + seconds)


def under(seconds: float) -> Goal:
    return Goal(f"under {seconds:g} s", lambda ours, _: ours < seconds)


@dataclass(frozen=True)
class Line:
    work: str
    ours: Sequence[float]
    beside: str = ""
    theirs: Sequence[float] = ()
    goal: Goal | None = None
    unit: str = "s"

    def __str__(self) -> str:
        ours, theirs = median(self.ours), median(self.theirs or [0])
        result = []
        if self.goal:
            result.append("met" if self.goal.is_met(ours, theirs) else "**missed**")
        if ours > 0 and theirs > 0:
            less, more = ("faster", "slower") if self.unit == "s" else ("less", "more")
            times = _number(max(ours / theirs, theirs / ours))
            result.append("the same" if times == "1" else f"{times}x {less if ours < theirs else more}")
        ours_text, theirs_text = _figure(self.ours, self.unit), _figure(self.theirs, self.unit)
        cells = self.work, ours_text, self.beside, theirs_text, self.goal.text if self.goal else "", ", ".join(result)
        return f"| {' | '.join(cells)} |"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _figure(samples: Sequence[float], unit: str) -> str:
    """The median, then the least and the greatest, and how many there were."""
    if not samples:
        return ""
    if unit == "s" and median(samples) < 0.1:
        samples, unit = [sample * 1000 for sample in samples], "ms"
    spread = "once" if len(samples) == 1 else f"{_number(min(samples))}–{_number(max(samples))}, n={len(samples)}"
    return f"{_number(median(samples))} {unit} ({spread})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
