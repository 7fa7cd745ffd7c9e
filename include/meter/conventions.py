"""Settles how a column is written (day first? decimal comma?) from its own values, and never by guessing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

from .errors import BadValue

T = TypeVar("T")


class Column(Generic[T]):
    """Reads cells under the conventions that every cell of the column fits.

    `meanings` gives a cell's value under each convention that can read it; `param` is the one that picks a convention.
    """

    def __init__(
        self,
        cells: Iterable[tuple[int, str]],
        meanings: Callable[[str], Mapping[str, T]],
        conventions: Sequence[str],
        param: str,
        unreadable: str,
    ) -> None:
        self._conventions = conventions
        self._param = param
        self._unreadable = unreadable
        self._meanings: dict[str, Mapping[str, T]] = {}
        self._ruled_out_by: dict[str, str] = {}
        for line, text in cells:
            if text not in self._meanings:
                fitting = self._meanings[text] = meanings(text)
                for convention in conventions:
                    if fitting and convention not in fitting:
                        self._ruled_out_by.setdefault(convention, f"line {line} has {text!r}")

    def read(self, text: str) -> T:
        fitting = self._meanings[text]
        allowed = {name: value for name, value in fitting.items() if name in self._conventions}
        if not fitting:
            raise BadValue(self._unreadable)
        if not allowed:
            raise BadValue(f'does not fit `{self._param}: "{self._conventions[0]}"`. Correct the value or the param.')
        settled = {name: value for name, value in allowed.items() if name not in self._ruled_out_by}
        # In a file that mixes conventions, a cell with a single meaning is still safe to read.
        values = set((settled or allowed).values())
        if len(values) > 1:
            raise BadValue(self._ambiguity(settled or allowed, mixed=not settled))
        return values.pop()

    def _ambiguity(self, meanings: Mapping[str, T], mixed: bool) -> str:
        if mixed:
            evidence = " and ".join(dict.fromkeys(self._ruled_out_by[name] for name in meanings))
            return (
                f"is ambiguous, and the file mixes styles: {evidence}. Use one style, and name it in `{self._param}`."
            )
        options = ", or ".join(f'`{self._param}: "{name}"` for {value}' for name, value in meanings.items())
        return f"is ambiguous, and nothing in the file settles it. Under `params`, set {options}."
