"""The core model as Airflow DAGs."""
