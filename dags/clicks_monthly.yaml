# Each page's month: its views, its share and its best day.
pipeline: clicks_monthly
period: month
start: 2026-01
end: 2026-01

tasks:
  report:
    sql: include/clicks/report.sql
    connection: clicks
    dialect: sqlite
    retry: {max_attempts: 3, initial_delay_seconds: 5}
