CREATE TABLE IF NOT EXISTS last_7_days (day TEXT, page TEXT, views INTEGER, PRIMARY KEY (day, page));

DELETE FROM last_7_days WHERE day = '${-1d}';

INSERT INTO last_7_days (day, page, views)
SELECT '${-1d}', page, sum(views)
FROM daily_views
WHERE day BETWEEN '${-7d}' AND '${-1d}'
GROUP BY page;
