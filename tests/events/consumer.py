"""A reconciler's side of one DAG's broker, as a process that a test can kill. It ends when its input closes."""

import sys

if __name__ == "__main__":
    from aftershock.events.channel import Channel
    from aftershock.metadb.mirror import Mirror

    mirror = Mirror()
    with mirror.view() as overview:
        graph = overview.graph
    Channel(graph.dags[sys.argv[1]].events, graph, mirror, lambda: None)
    sys.stdin.read()
