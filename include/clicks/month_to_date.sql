CREATE TABLE IF NOT EXISTS month_to_date (day TEXT, page TEXT, views INTEGER, PRIMARY KEY (day, page));

DELETE FROM month_to_date WHERE day = '${-1d}';

INSERT INTO month_to_date (day, page, views)
SELECT '${-1d}', page, sum(views)
FROM daily_views
WHERE day BETWEEN '${month_start}' AND '${-1d}'
GROUP BY page;
