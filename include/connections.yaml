# Connections for the local Airflow of `aftershock run`, in the format of Airflow's LocalFilesystemBackend.
# Keep passwords out of this file: set AIRFLOW_CONN_NAME in the environment for a connection that has one.
clicks:
  conn_type: sqlite
  host: output/clicks.db
