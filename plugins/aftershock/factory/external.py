"""The task that stands for a job that runs elsewhere, and the callbacks by which other steps report like one."""

from pkgutil import resolve_name
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from aftershock.spec.definition import Definition
from aftershock.spec.event_schema import EXTERNAL_POOL


class ExternalOperator(BaseOperator):
    """Never reaches a worker: the reconciler sends its start message, and the job's event finishes it."""

    custom_operator_name = "External job"
    ui_color = "#e3f0ff"

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**{**arguments, "pool": EXTERNAL_POOL, "pool_slots": 1})

    def execute(self, context: Context) -> None:
        raise AirflowFailException(
            f"{self.task_id} runs elsewhere and reports by event, so a worker cannot run it. "
            f"Leave the pool {EXTERNAL_POOL} with no slots, and use `aftershock run` or a scheduler."
        )


def publishing_arguments(definition: Definition, step: str) -> dict[str, Any]:
    """Callbacks, to go beside the step's own, that publish its completion."""
    if not definition.dag.events.get("publish") or definition.bodies[step].kind == "external":
        return {}

    def callbacks(status: str) -> list[Any]:
        def publish(context: Context) -> None:
            # Found by name on the worker, so that parsing a DAG loads no broker's client.
            resolve_name("aftershock.events.completion:publish_completion")(definition.dag, status, context)

        return [publish]

    return {"on_success_callback": callbacks("success"), "on_failure_callback": callbacks("failed")}
