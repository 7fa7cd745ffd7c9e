"""What has gone wrong, and what to type about it."""

from typing import Any

from aftershock.cli.output import count, listing, ref_of

_SHOWN = 12


def trouble_lines(document: dict[str, Any]) -> list[str]:
    """From the `failed`, `blocked`, `stale` and `waiting` lists of a JSON answer."""
    lines = []
    if failed := document["failed"]:
        lines += ["", "Failed:"]
        said = set()
        for task in failed[:_SHOWN]:
            lines.append(f"  {ref_of(task)}  {task['reason'] if task['reason'] != 'It failed.' else ''}".rstrip())
            if task.get("error") not in said and "log" in task:
                lines += [f"    {line}" for line in (*task["error"].splitlines()[:8], f"log: {task['log']}")]
                said.add(task["error"])
        lines += [f"  ... and {len(failed) - _SHOWN:,} more"] * (len(failed) > _SHOWN)
    for state in ("blocked", "stale", "waiting"):
        if tasks := document[state]:
            lines += [
                "",
                f"{state.capitalize()}:",
                *listing([(ref_of(task), task["reason"]) for task in tasks], _SHOWN),
            ]
    if failed:
        lines += [
            "",
            f"Once the cause is mended, `aftershock clear --failed` reruns {count(len(failed), 'failed task')} and what follows.",
        ]
    if document["stale"]:
        lines += [
            "",
            "`aftershock clear --stale` reruns what is stale; `aftershock accept REF` keeps a result as it is.",
        ]
    return lines


def deadline_lines(document: dict[str, Any]) -> list[str]:
    rows = [(f"{each['dag']}@{each['period']}", f"due {each['deadline']}") for each in document["deadlines"]]
    return ["", "Deadlines at risk:", *listing(rows, _SHOWN)] if rows else []
