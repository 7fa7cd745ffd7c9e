"""Stand-ins for the jobs of dags/etl.yaml. They take their time and report; they move no data."""
