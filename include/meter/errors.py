"""The errors that a user can mend."""

from pathlib import Path


class MeterError(Exception):
    """Bad input or a bad param. The message says where, and what to change."""


class BadValue(ValueError):
    """Why a cell cannot be read, worded to follow the cell's value. The caller adds file and line."""


def error_at(path: Path, line: int, problem: str) -> MeterError:
    return MeterError(f"{path}, line {line}: {problem}")
