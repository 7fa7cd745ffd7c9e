"""Periods, needs and everything derived from them. No Airflow, no clock, no output."""
