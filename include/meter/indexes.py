"""The spellings of a meter index."""

import re
from collections.abc import Iterable
from decimal import Decimal

from .conventions import Column
from .settings import Settings

INDEX_TYPE = "DECIMAL(24, 6)"  # exact, so that a total does not depend on the order of the rows
INDEX_LIMIT = Decimal("1e17")


def _number_pattern(mark: str, group_marks: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{group_marks} '’])(?:\d{{2,3}}(?P=group))*\d{{3}}"
    return re.compile(
        rf"\+?(?=[{mark}]?\d)(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d{{1,2}})?",
        re.ASCII,
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def index_column(cells: Iterable[tuple[int, str]], settings: Settings) -> Column[Decimal]:
    unreadable = (
        "is not a meter index (a number from 0 to 1e17). Correct it, "
        "or list it in the param `missing_values` to have such rows set aside."
    )
    return Column(cells, _index_by_decimal_mark, settings.decimal_marks, "decimal_mark", unreadable)


def _index_by_decimal_mark(text: str) -> dict[str, Decimal]:
    meanings = {}
    for mark, pattern in _NUMBERS.items():
        match = pattern.fullmatch(text)
        if match and not (match["group"] and match["exponent"]):
            whole = match["whole"].replace(match["group"], "") if match["group"] else match["whole"]
            value = Decimal(f"{whole or 0}.{match['fraction'] or ''}{match['exponent'] or ''}")
            if value < INDEX_LIMIT:
                meanings[mark] = value
    return meanings
