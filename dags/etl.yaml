# 28 jobs in six layers. The 22 with no body run elsewhere; `python -m include.etl` stands in for them.
# See docs/events.md.
period: day
description: An event-driven warehouse load. To play its external jobs, run `python -m include.etl` in another terminal.
# Paused, so that it starts only when asked for by name: `aftershock run etl`.
dag: {is_paused_upon_creation: true, tags: [example]}

# Jobs report over HTTP unless the file names a broker:
# events: {redis: etl_redis, stream: etl-events, publish: true}

defaults:
  timeout: 5m
  retry: {max_attempts: 3, initial_delay_seconds: 5, backoff_multiplier: 2}

x-in-airflow: &in-airflow {python: include.etl.steps.work, args: {seconds: 1}, duration: 1s}

jobs:
  extract-customers: {layer: 0, duration: 2s, triggers: [transform-customers]}
  extract-accounts: {layer: 0, duration: 3s, triggers: [transform-customers]}
  extract-consents: {layer: 0, duration: 1s, triggers: [transform-customers]}
  extract-orders: {layer: 0, duration: 8s, triggers: [transform-orders]}
  extract-payments: {layer: 0, duration: 5s, triggers: [transform-orders]}
  extract-products: {layer: 0, duration: 2s, triggers: [transform-orders]}

  transform-customers:
    layer: 1
    duration: 3s
    dependencies: [extract-customers, extract-accounts, extract-consents]
  transform-orders:
    layer: 1
    duration: 4s
    dependencies: [extract-orders, extract-payments, extract-products]
    retry_policy: {max_attempts: 5, initial_delay_seconds: 2, backoff_multiplier: 2}

  load-customers:
    layer: 2
    duration: 2s
    dependencies: [transform-customers]
    triggers: [customer-segments, customer-regions, consent-coverage, churn-features]
  load-orders:
    layer: 2
    duration: 3s
    dependencies: [transform-orders]
    triggers: [daily-revenue, basket-sizes, refund-rates, stock-turnover]

  customer-segments: {layer: 3, duration: 6s}
  customer-regions: {layer: 3, duration: 2s}
  consent-coverage: {layer: 3, <<: *in-airflow}
  churn-features: {layer: 3, duration: 7s}
  daily-revenue: {layer: 3, duration: 3s}
  basket-sizes: {layer: 3, duration: 2s}
  refund-rates: {layer: 3, <<: *in-airflow}
  stock-turnover: {layer: 3, duration: 2s}

  churn-scores: {layer: 4, duration: 6s, dependencies: [churn-features, customer-segments]}
  lifetime-value: {layer: 4, duration: 3s, dependencies: [customer-segments, daily-revenue]}
  demand-forecast: {layer: 4, duration: 4s, dependencies: [basket-sizes, stock-turnover]}
  regional-revenue: {layer: 4, duration: 2s, dependencies: [customer-regions, daily-revenue]}
  quality-checks:
    <<: *in-airflow
    layer: 4
    dependencies: [consent-coverage, refund-rates]
    # Both write to one archive, so they take turns. A failure of the first does not block the second.
    triggers: [compliance-report, finance-report]
    parallel_triggers: false

  compliance-report: {layer: 5, <<: *in-airflow}
  finance-report: {layer: 5, <<: *in-airflow, dependencies: [regional-revenue]}
  crm-export: {layer: 5, duration: 2s, dependencies: [churn-scores, lifetime-value]}
  purchase-orders: {layer: 5, duration: 2s, dependencies: [demand-forecast]}
  refresh-dashboards: {layer: 5, <<: *in-airflow, dependencies: [regional-revenue, lifetime-value]}
