"""Gives Airflow a DAG for every pipeline file in this folder."""

from aftershock.factory.loader import load_dags

globals().update(load_dags(__file__))
