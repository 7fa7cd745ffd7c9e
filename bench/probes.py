"""Measurements that need Airflow imported. `Cluster.probe` runs each in a process of its own.

python -m bench.probes NAME [ARGUMENT...]
"""

import json
import resource
import sys
from typing import Any

from bench.results import timed


def parse() -> dict[str, str]:
    from aftershock.metadb.database import parse_dags

    return parse_dags()


def ticks(count: str) -> dict[str, Any]:
    """The reconciler's first tick, and its ticks once it has nothing more to do."""
    from aftershock.reconciler.loop import Reconciler

    reconciler = Reconciler()
    first = timed(reconciler.tick)
    for _ in range(4):
        reconciler.tick()
    idle = [timed(reconciler.tick) for _ in range(int(count))]
    reconciler.close()
    return {"first": first, "idle": idle, "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
