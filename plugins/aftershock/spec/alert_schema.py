"""The keys that say who is told about failed, stuck and late work."""

from typing import Any

from aftershock.spec.fields import Arguments, Block, Dotted


class Alerts(Block):
    notifier: Dotted
    args: Arguments = {}

    def settings(self) -> dict[str, Any]:
        """What `Dag.alerts` holds."""
        return self.model_dump()
