"""From deadlines to ranks, and from ranks to Airflow's priority weights.

A task's rank is its latest start, and the lowest goes first. A run in a lower band has its deadlines moved far into
the future, so the one backward pass also lifts whatever a higher band needs.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from math import inf
from operator import sub

from aftershock.core.deadlines.latest import latest_finishes
from aftershock.core.deadlines.work import Work
from aftershock.core.run_graph import RunKey


class Band(IntEnum):
    LIVE = 0
    #: Given up by save-most, so that others are on time.
    PUT_LAST = 1
    #: Its deadlines are history: a catch-up, or the rerun of an old period.
    LAPSED = 2
    #: Leads to no deadline, and keeps the weight that Airflow gave it.
    UNHURRIED = 3
    BACKFILL = 4


#: Seconds between bands: more than any instant, and little enough that a rank keeps its milliseconds.
_APART = 2e10
_WIDTH = 500_000_000
_FLOORS = {Band.LIVE: 3 * _WIDTH, Band.PUT_LAST: 2 * _WIDTH, Band.LAPSED: _WIDTH, Band.BACKFILL: -2 * _WIDTH}
#: Weights count seconds back from an origin that moves on in steps of this size, so 32 bits never run out.
_ERA = 50_000_000
#: Runs that are put last take turns, each this many seconds behind the one before, so that each ends sooner.
_TURN, _TURNS = 200_000, 400


def ranks(
    work: Work,
    bands: Mapping[RunKey, Band] | None = None,
    put_last: Sequence[RunKey] = (),
    finished: Sequence[float] = (),
) -> list[float]:
    """Every task's rank. Runs are live unless `bands` or `put_last` says otherwise."""
    return list(map(sub, banded_finishes(work, bands, put_last, finished), work.durations))


def banded_finishes(
    work: Work,
    bands: Mapping[RunKey, Band] | None = None,
    put_last: Sequence[RunKey] = (),
    finished: Sequence[float] = (),
) -> list[float]:
    """Latest finishes, moved into their bands. A task that has `finished` makes nothing urgent."""
    turns = {key: turn for turn, key in enumerate(put_last)}
    deadlines: list[float] = []
    for run in work.all_runs:
        band = Band.PUT_LAST if run.key in turns else (bands or {}).get(run.key, Band.LIVE)
        shift = band * _APART + min(turns.get(run.key, 0), _TURNS) * _TURN
        unhurried = max(band, Band.UNHURRIED) * _APART + run.dag.due(run.period)
        deadlines += [
            unhurried if own == inf else own + shift for own in work.deadlines[run.tasks.start : run.tasks.stop]
        ]
    durations = work.durations.copy()
    for task, ended in enumerate(finished):
        if ended < inf:
            durations[task] = -inf
    return latest_finishes(work, deadlines, durations)


def band_of(rank: float) -> Band:
    return Band(max(0, round(rank / _APART)))


def era(now: float) -> int:
    """Equal ranks give equal weights for as long as this stays the same: about 19 months."""
    return int(now // _ERA)


def weight(rank: float, now: float) -> int | None:
    """The priority weight for a rank, or None to leave Airflow's own."""
    band = band_of(rank)
    if band == Band.UNHURRIED:
        return None
    origin = (era(now) + 3) * _ERA
    return _FLOORS[band] + min(max(round(origin - (rank - band * _APART)), 0), _WIDTH - 1)


def is_ours(priority_weight: int | None) -> bool:
    return priority_weight is not None and any(0 <= priority_weight - floor < _WIDTH for floor in _FLOORS.values())
