"""Filling `${...}` into commands and SQL, so that a param's value stays a value."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from aftershock.core.calendars import Calendar
from aftershock.core.errors import AftershockError
from aftershock.core.time_params import PLACEHOLDER, fill_one

_SHELL_TOKEN = re.compile(
    r"""\\.|(?<![^\s;])\#[^\n]*|'[^']*(?:'|\Z)|"(?:\\.|[^"\\])*(?:"|\Z)"""
    r"""|(?<!<)<<-?\s*(?P<quote>['"]?)(?P<word>[A-Za-z_]\w*)(?P=quote)[^\n]*\n(?P<document>.*?)(?:^\s*(?P=word)$|\Z)""",
    re.DOTALL | re.MULTILINE,
)
_SQL_TOKEN = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*(?:'|\Z)|"[^"]*(?:"|\Z)|`[^`]*(?:`|\Z)""", re.DOTALL)
_PLAIN = re.compile(r"[\w.]*|-[\d.]+")


@dataclass(frozen=True)
class Filler:
    """Fills the placeholders that are ours. Any other `${...}` stays as typed."""

    calendar: Calendar
    period: int
    tenant: str | None
    params: Mapping[str, object]
    #: Values that came from a run's `conf` rather than from the project's own files.
    overrides: Mapping[str, object] = field(default_factory=dict)

    def value(self, placeholder: re.Match[str]) -> str:
        return fill_one(placeholder, self.calendar, self.period, self.tenant, {**self.params, **self.overrides})

    def text(self, text: str) -> str:
        return PLACEHOLDER.sub(self.value, text)

    def nested(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {key: self.nested(each) for key, each in value.items()}
        return type(value)(map(self.nested, value)) if type(value) in (list, tuple) else value

    def bash(self, command: str) -> str:
        tokens = list(_SHELL_TOKEN.finditer(command)) if "${params." in command else []

        def quoted(placeholder: re.Match[str]) -> str:
            value = self.value(placeholder)
            if not _param_name(placeholder):
                return value
            token = _token_at(tokens, placeholder.start())
            if token and token["word"] and placeholder.start() >= token.start("document"):
                if "\n" in value:
                    raise AftershockError(f"{placeholder[0]} holds a line break, which could end its here-document.")
                return value if token["quote"] else re.sub(r"([\\$`])", r"\\\1", value)
            match token[0][0] if token else "":
                case "'":
                    return value.replace("'", "'\\''")
                case '"':
                    return re.sub(r'([\\$`"])', r"\\\1", value)
                case "#":
                    return placeholder[0]
            return shlex.quote(value) if value else ""

        return PLACEHOLDER.sub(quoted, command)

    def sql(self, statements: str) -> str:
        tokens = list(_SQL_TOKEN.finditer(statements)) if "${params." in statements else []

        def quoted(placeholder: re.Match[str]) -> str:
            value = self.value(placeholder)
            if not (name := _param_name(placeholder)) or _PLAIN.fullmatch(value):
                return value
            token = _token_at(tokens, placeholder.start())
            quote = token[0][0] if token else ""
            if quote in ("-", "/"):
                return placeholder[0]
            # Databases disagree on whether a backslash can hide the quote after it.
            if quote and not re.search(rf"\\({quote}|\Z)", value):
                return value.replace(quote, quote * 2)
            from_conf = name in self.overrides or name.partition(".")[0] in self.overrides
            if quote or from_conf or re.search(r";|--|/\*", value):
                raise AftershockError(
                    f"The value of {placeholder[0]} ({value!r}) could change the statement around it. "
                    "Put the placeholder in single quotes, with no backslash before a quote or at the value's end."
                )
            return value

        return PLACEHOLDER.sub(quoted, statements)


def _param_name(placeholder: re.Match[str]) -> str:
    name = placeholder["value"] or ""
    return name.removeprefix("params.") if name.startswith("params.") else ""


def _token_at(tokens: list[re.Match[str]], place: int) -> re.Match[str] | None:
    return next((token for token in tokens if token.start() <= place < token.end()), None)
