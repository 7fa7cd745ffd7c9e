# The official Airflow image with Aftershock installed. Pipelines are mounted, not built in.
FROM apache/airflow:3.4.1

COPY --chown=airflow:root . /tmp/aftershock
# Naming Airflow's own version keeps pip from replacing it. A new volume takes its owner from the folder under it.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/tmp/aftershock[example,redis]" \
    && rm -r /tmp/aftershock \
    && mkdir "${AIRFLOW_HOME}/output"
