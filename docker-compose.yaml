# Airflow with Aftershock on PostgreSQL and Celery, with two workers, two schedulers and two API servers.
# Write .env as .env.example says, then: docker compose up --build --wait
# tests/production/cluster.py starts the same commands with the same settings as plain processes.

x-environment: &environment
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  # `api` names both API servers, so tasks report to whichever is up.
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?see .env.example}
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET_KEY:?see .env.example}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?see .env.example}
  AIRFLOW__API_AUTH__JWT_ALGORITHM: HS256
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?see .env.example}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?see .env.example}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "8"
  # Imported once by each worker, and not again by every task that it forks.
  AIRFLOW__CELERY__EXTRA_CELERY_CONFIG: '{"imports": ["aftershock.factory.preload"]}'
  # For each scheduler. A task that has reached Celery's queue can no longer be overtaken by a more urgent one,
  # so the schedulers together queue no more than the workers can run.
  AIRFLOW__CORE__PARALLELISM: "8"
  AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK: "True"
  AIRFLOW__SECRETS__BACKEND: airflow.secrets.local_filesystem.LocalFilesystemBackend
  AIRFLOW__SECRETS__BACKEND_KWARGS: '{"connections_file_path": "/opt/airflow/include/connections.yaml"}'

x-airflow: &airflow
  build: .
  environment: *environment
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./include:/opt/airflow/include:ro
    - output:/opt/airflow/output
    - logs:/opt/airflow/logs
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-patience: &patience
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

# Each API server also runs a reconciler. One is enough, and two do no harm.
x-api-server: &api-server
  <<: *airflow
  command: [airflow, api-server]
  networks:
    default: {aliases: [api]}
  healthcheck:
    <<: *patience
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/v2/monitor/health"]

x-scheduler: &scheduler
  <<: *airflow
  command: [airflow, scheduler, --skip-serve-logs]
  healthcheck:
    <<: *patience
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8974/health"]

x-worker: &worker
  <<: *airflow
  command: [airflow, celery, worker, --skip-serve-logs]
  environment:
    <<: *environment
    # A stop signals Celery alone, which then lets its running tasks finish.
    DUMB_INIT_SETSID: "0"
  stop_grace_period: 5m
  healthcheck:
    <<: *patience
    test:
      - CMD-SHELL
      - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --timeout 10 -d "celery@$$HOSTNAME"

services:
  postgres:
    image: postgres:15
    command: [postgres, --max_connections=200]
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see .env.example}
      POSTGRES_DB: airflow
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      interval: 5s
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, airflow]

  redis:
    image: redis:7.2
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?see .env.example}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see .env.example}
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      interval: 5s
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  init:
    <<: *airflow
    command:
      - bash
      - -c
      - >-
        airflow db migrate && airflow users create --username admin --role Admin --firstname Admin --lastname Admin
        --email admin@example.invalid --password="$$AIRFLOW_ADMIN_PASSWORD"
    environment:
      <<: *environment
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?see .env.example}
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api-server-1:
    <<: *api-server
    ports: ["127.0.0.1:${API_PORT_1:-8080}:8080"]
  api-server-2:
    <<: *api-server
    ports: ["127.0.0.1:${API_PORT_2:-8081}:8080"]

  scheduler-1: *scheduler
  scheduler-2: *scheduler

  worker-1: *worker
  worker-2: *worker

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *patience
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  # Aftershock's waits need no triggerer. It is here for your own deferrable operators.
  triggerer:
    <<: *airflow
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *patience
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

volumes:
  postgres:
  redis:
  logs:
  output:
