"""Dagster's side of the radius row. It runs in the peers' environment: the case on stdin, the findings on stdout."""

import json
import sys
import time
from datetime import UTC, datetime

import dagster as dg
from dagster._core.asset_graph_view.asset_graph_view import AssetGraphView
from dagster._core.asset_graph_view.bfs import AssetGraphViewBfsFilterConditionResult, bfs_filter_asset_graph_view
from dagster._core.definitions.assets.graph.asset_graph_subset import AssetGraphSubset
from dagster._core.definitions.partitions.context import partition_loading_context

DAYS = dg.DailyPartitionsDefinition(start_date="2026-01-01", end_date="2027-01-01")
NOW = datetime(2027, 1, 2, tzinfo=UTC)


def view_of(reads: list[list[list[int]]]) -> AssetGraphView:
    def dependency(step: int, offset: int) -> dg.AssetDep:
        mapping = dg.TimeWindowPartitionMapping(start_offset=offset, end_offset=offset)
        return dg.AssetDep(f"s{step}", partition_mapping=mapping)

    assets = [
        dg.asset(name=f"s{step}", partitions_def=DAYS, deps=[dependency(*read) for read in inputs])(lambda: None)
        for step, inputs in enumerate(reads)
    ]
    return AssetGraphView.for_test(dg.Definitions(assets=assets), effective_dt=NOW)


def search(view: AssetGraphView, key: dg.AssetKey, days):
    found, _ = bfs_filter_asset_graph_view(
        view,
        lambda subset, _: AssetGraphViewBfsFilterConditionResult(subset, []),
        AssetGraphSubset(partitions_subsets_by_asset_key={key: days}),
        include_full_execution_set=False,
    )
    return found.partitions_subsets_by_asset_key


def loop(view: AssetGraphView, key: dg.AssetKey, days):
    graph, found = view.asset_graph, {key: days}
    with partition_loading_context(NOW):
        for parent in graph.toposorted_asset_keys:
            for child in graph.get(parent).child_keys if parent in found else ():
                mapping = graph.get_partition_mapping(child, parent)
                reached = mapping.get_downstream_partitions_for_partitions(found[parent], DAYS, DAYS)
                if not reached.is_empty:
                    found[child] = found[child] | reached if child in found else reached
    return found


def main() -> None:
    case = json.load(sys.stdin)
    view = view_of(case["reads"])
    findings = []
    for step, first, last in case["sources"]:
        days = DAYS.empty_subset().with_partition_key_range(DAYS, dg.PartitionKeyRange(first, last))
        findings.append({})
        for way in (search, loop):
            seconds = []
            for _ in range(case["repeats"] + 1):
                began = time.perf_counter()
                found = way(view, dg.AssetKey(step), days)
                seconds.append(time.perf_counter() - began)
            tasks = [f"{key.path[0]}@{day}" for key, each in found.items() for day in each.get_partition_keys()]
            findings[-1][way.__name__] = {"seconds": seconds[1:], "tasks": tasks}
    json.dump(findings, sys.stdout)


if __name__ == "__main__":
    main()
