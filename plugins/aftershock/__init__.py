"""Aftershock: Airflow pipelines that run once per period and depend on other periods."""

from aftershock.core.inputs import Inputs, Period

__all__ = ["Inputs", "Period"]
