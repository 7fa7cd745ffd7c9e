# A day's page views, and the totals of the last seven days and of the month so far.
pipeline: clicks_daily
period: day
start: 2026-01-25
end: 2026-01-31

defaults:
  connection: clicks
  dialect: sqlite
  retry: {max_attempts: 3, initial_delay_seconds: 5}

tasks:
  rollup:
    sql: include/clicks/rollup.sql
  last_7_days:
    sql: include/clicks/last_7_days.sql
  month_to_date:
    sql: include/clicks/month_to_date.sql
