"""The keys that say how a pipeline's jobs are started and how they report."""

from typing import Any

from aftershock.spec.fields import Block


class Events(Block):
    redis: str | None = None
    stream: str | None = None


class EventKeys(Block):
    events: Events | None = None
    pubsub_topic: str | None = None
    project_id: str | None = None
    region: str | None = None

    def event_settings(self) -> dict[str, Any]:
        """What `Dag.events` holds."""
        pubsub = {"pubsub_topic": self.pubsub_topic, "project_id": self.project_id}
        return {
            **(self.events.given() if self.events else {}),
            **{key: value for key, value in pubsub.items() if value},
        }
