"""What is noted about a hand-written DAG when Airflow parses it, since Airflow stores too little of it."""
