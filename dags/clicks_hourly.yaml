# Page views by the hour. No clicks pipeline lists its needs: they are read from the SQL.
pipeline: clicks_hourly
period: hour
start: 2026-01-25
end: 2026-01-31

defaults:
  connection: clicks
  dialect: sqlite
  retry: {max_attempts: 3, initial_delay_seconds: 5}   # SQLite takes one writer at a time

tasks:
  events:
    sql: include/clicks/events.sql
