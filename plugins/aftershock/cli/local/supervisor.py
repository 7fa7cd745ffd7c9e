"""Runs Airflow's components until its standard input closes or one of them ends, then stops every process under it.

It is a process of its own so that this happens however the command that started it dies.
Usage: python -m aftershock.cli.local.supervisor LOG_FOLDER COMPONENT...
"""

import select
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

_OPTIONS = {"scheduler": ["--skip-serve-logs"], "triggerer": ["--skip-serve-logs"]}


def main(logs: Path, components: list[str]) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    started = []
    known: set[psutil.Process] = set()
    try:
        for name in components:
            with (logs / f"{name}.log").open("w") as log:
                command = [sys.executable, "-m", "airflow", name, *_OPTIONS.get(name, ())]
                started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log))
        while not select.select([sys.stdin], [], [], 1)[0]:
            # Remembered as they come, since the children of a component that dies are no longer found under us.
            known = {each for each in known if each.is_running()}.union(psutil.Process().children(recursive=True))
            for name, process in zip(components, started, strict=True):
                if process.poll() is not None:
                    print(name)
                    return 1
    except KeyboardInterrupt:
        pass
    finally:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        kill_at_once(lambda: known.union(psutil.Process().children(recursive=True)))
        psutil.wait_procs(psutil.Process().children(), timeout=10)
    return 0


def kill_at_once(find: Callable[[], set[psutil.Process]]) -> None:
    """Freeze everything first: a task that could still report would be recorded as failed, and stay so."""
    frozen: set[psutil.Process] = set()
    while more := find() - frozen:
        for process in more:
            with suppress(psutil.Error):
                process.suspend()
        frozen |= more
    for process in frozen:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
