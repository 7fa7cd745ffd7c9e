"""The REST API and the pages, served by Airflow's API server."""
