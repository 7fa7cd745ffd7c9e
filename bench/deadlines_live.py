"""Tenants and a noisy neighbour on a real scheduler with three slots, beside what the simulator predicts.

python -m bench.deadlines_live [--quick]
"""

import argparse
import tempfile
import time
from datetime import UTC, datetime

from tests.stack import Stack, wait_until

SLOTS, STEPS = 3, 3
#: Seconds that each step of each tenant sleeps.
TENANTS = (4, 4, 4, 4, 4, 4, 12, 12)
#: The neighbour has a chain for each slot, longer than a tenant's, so stock weights put it first.
NOISY_STEPS, NOISY_SECONDS = 9, 4
#: The tenants' work over what the slots can do by the deadline, and the policies that are run at that load.
CASES = {0.7: ("airflow", "alap"), 1.15: ("airflow", "alap", "save-most")}
#: Seconds for Airflow to load a case and start its runs. The slots open after that, and the deadline counts from then.
LEAD = 45
YEAR = datetime.now(UTC).year - 1
DUE = datetime(YEAR + 1, 1, 1, tzinfo=UTC).timestamp()


def pipeline(name: str, pool: str, seconds: int, steps: int, chains: int = 1, more: str = "") -> str:
    lines = [f"pipeline: {name}", "period: year", f"start: {YEAR}", f"end: {YEAR}", f"defaults: {{pool: {pool}}}", more]
    lines.append("tasks:")
    for chain in range(chains):
        for step in range(steps):
            needs = f"c{chain}s{step - 1}" if step else ""
            lines.append(f"  c{chain}s{step}: {{bash: sleep {seconds}, duration: {seconds}, needs: [{needs}]}}")
    return "\n".join(lines) + "\n"


def estate(case: str, folder: str, more: str) -> dict[str, str]:
    texts = {f"t{n}": pipeline(f"{case}_t{n}", case, each, STEPS, more=more) for n, each in enumerate(TENANTS)}
    texts["noisy"] = pipeline(f"{case}_noisy", case, NOISY_SECONDS, NOISY_STEPS, SLOTS)
    return {f"{folder}/{name}.yaml": text for name, text in texts.items()}


def play(
    stack: Stack, pool: str, files: dict[str, str], dags: list[str], measured: list[str], opens: float
) -> list[float]:
    """Run `dags` in a pool that opens at `opens`, or once they wait. Returns when each of `measured` finished."""
    stack.api("POST", "/api/v2/pools", json={"name": pool, "slots": 0})
    stack.add(files, *dags)
    for dag in dags:
        stack.trigger(dag, f"{YEAR}-01-01T00:00:00Z")
    waiting = "select count(distinct dag_id) from task_instance where pool = ? and state = 'scheduled'"
    wait_until(lambda: stack.sql(waiting, pool)[0][0] == len(dags))
    if opens and time.time() > opens:
        raise SystemExit(f"Airflow took more than {LEAD} s to start the runs. Use a quieter machine.")
    time.sleep(max(0, opens - time.time()))
    opened = time.time()
    stack.api("PATCH", f"/api/v2/pools/{pool}", json={"pool": pool, "slots": SLOTS, "include_deferred": False})
    for dag in measured:
        stack.wait_for_runs(dag, 1)
    for dag in dags:
        stack.api("PATCH", f"/api/v2/dags/{dag}", json={"is_paused": True})
    wait_until(lambda: not stack.sql("select 1 from task_instance where state in ('queued', 'running')"))
    ends = [stack.sql("select max(end_date) from task_instance where dag_id = ?", dag)[0][0] for dag in measured]
    return [datetime.fromisoformat(end).replace(tzinfo=UTC).timestamp() - opened for end in ends]


def launch_overhead(stack: Stack) -> float:
    """How much longer than its sleep a task holds a slot, on this machine. The first round only warms workers up."""
    for name, steps in (("warm", 1), ("probe", 4)):
        files = {f"dags/{name}.yaml": pipeline(name, name, NOISY_SECONDS, steps, SLOTS)}
        took = play(stack, name, files, [name], [name], 0)[0]
    return took / steps - NOISY_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the lighter load only")
    cases = dict(list(CASES.items())[: 1 if parser.parse_args().quick else None])
    with tempfile.TemporaryDirectory() as root:
        stack = Stack(root).start()
        try:
            overhead = launch_overhead(stack)
            print(f"{len(TENANTS)} tenants on {SLOTS} slots. A launch takes {overhead:.1f} s.\n")
            print("| Load | Deadline | Policy | On time, live | Predicted | Last finish, live | Predicted |")
            print("|---" * 7 + "|")
            for load, policies in cases.items():
                allowed = round(sum(STEPS * (each + overhead) for each in TENANTS) / SLOTS / load)
                for policy in policies:
                    print(
                        f"| {load:.0%} | {allowed} s | {policy} | {compare(stack, policy, allowed, overhead)} |",
                        flush=True,
                    )
        finally:
            stack.stop()


def compare(stack: Stack, policy: str, allowed: int, overhead: float) -> str:
    case, opens = f"{policy}{allowed}", round(time.time()) + LEAD
    tenants = [f"{case}_t{n}" for n in range(len(TENANTS))]
    keys = f"deadline: {opens + allowed - DUE:.0f}s" + "\nwhen_late: save-most" * (policy == "save-most")
    # With no deadline in their files, the tenants keep Airflow's own weights.
    files = estate(case, f"dags/{case}", "" if policy == "airflow" else keys)
    ends = play(stack, case, files, [*tenants, f"{case}_noisy"], tenants, opens)
    stack.write(estate(case, case, keys))
    predicted = stack.cli(
        *("simulate", "--dags", case, "--period", str(YEAR), "--slots", str(SLOTS), "--policy", policy),
        *("--late", f"{opens - DUE:.0f}s", "--overhead", f"{overhead:.2f}s"),
    )
    last = max(datetime.fromisoformat(task["finished"]) for task in predicted["tasks"] if task["dag"] in tenants)
    met = sum(end <= allowed for end in ends)
    return f"{met} | {predicted['met']} | {max(ends):.0f} s | {last.timestamp() - opens:.0f} s"


if __name__ == "__main__":
    main()
