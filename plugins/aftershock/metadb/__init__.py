"""The only code that touches Airflow's models and tables."""
