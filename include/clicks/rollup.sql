CREATE TABLE IF NOT EXISTS daily_views (day TEXT, page TEXT, views INTEGER, PRIMARY KEY (day, page));

DELETE FROM daily_views WHERE day = '${-1d}';

INSERT INTO daily_views (day, page, views)
SELECT '${-1d}', page, count(*)
FROM events
WHERE hour >= '${start}' AND hour < '${end}'
GROUP BY page;
