"""The meter example: cumulative readings in a CSV file become consumption per period, in Parquet."""

from .errors import MeterError
from .steps import consumption, ingest, screen, summary

__all__ = ["MeterError", "consumption", "ingest", "screen", "summary"]
