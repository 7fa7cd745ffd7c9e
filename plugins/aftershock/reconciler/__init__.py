"""The loop that keeps Airflow in step with the declaration."""
