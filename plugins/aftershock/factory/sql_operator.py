"""The operator behind `sql:` steps."""

from typing import Any

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import Context
from sqlparse.engine import grouping

from aftershock.factory.binding import Binding


class SqlStep(SQLExecuteQueryOperator):
    template_ext = ()
    binding: Binding

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        filler = self.binding.filler(context)
        self.sql = filler.sql(str(self.sql))
        self.conn_id = filler.text(self.conn_id or "")
        self.parameters = filler.nested(self.parameters)

    def execute(self, context: Context) -> Any:
        self.binding.enter_project()
        # Hooks split statements with sqlparse, whose limit for untrusted text refuses one of a few hundred lines.
        grouping.MAX_GROUPING_TOKENS = None  # type: ignore[assignment]
        return super().execute(context)  # type: ignore[no-untyped-call]
