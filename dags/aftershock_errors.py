"""Shows broken pipeline files among Airflow's DAG import errors, while the sound ones keep running."""

from aftershock.factory.loader import report_errors

report_errors(__file__)
