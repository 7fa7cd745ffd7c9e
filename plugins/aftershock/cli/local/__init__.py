"""The Airflow that `aftershock run` starts on loopback."""
