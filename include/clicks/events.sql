-- Made-up page views. They follow from the hour alone, so a rerun gives the same rows.
CREATE TABLE IF NOT EXISTS events (hour TEXT NOT NULL, visitor INTEGER NOT NULL, page TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_hour ON events (hour);
-- No step writes this table, so it is a source. Add a row to it to correct an hour.
CREATE TABLE IF NOT EXISTS bots (hour TEXT NOT NULL, visitor INTEGER NOT NULL);

DELETE FROM events WHERE hour = '${-1h}';

INSERT INTO events (hour, visitor, page)
WITH RECURSIVE
  clock (seed) AS (SELECT CAST(strftime('%s', '${-1h}') AS INTEGER) / 3600),
  views (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM views, clock WHERE n < 20 + seed * 7 % 41)
SELECT
  '${-1h}',
  n % 10,
  CASE (seed + n * n) % 7 WHEN 0 THEN '/pricing' WHEN 1 THEN '/docs' WHEN 2 THEN '/docs' ELSE '/' END
FROM views, clock
WHERE n % 10 NOT IN (SELECT visitor FROM bots WHERE hour = '${-1h}');
