CREATE TABLE IF NOT EXISTS monthly_report (
  month TEXT, page TEXT, views INTEGER, percent REAL, best_day TEXT, PRIMARY KEY (month, page)
);

DELETE FROM monthly_report WHERE month = '${period}';

INSERT INTO monthly_report (month, page, views, percent, best_day)
WITH days AS (
  SELECT day, page, views, row_number() OVER (PARTITION BY page ORDER BY views DESC, day) AS place
  FROM daily_views
  WHERE day BETWEEN '${-1ms}' AND '${-1me}'
)
SELECT
  '${period}',
  page,
  sum(views),
  round(100.0 * sum(views) / (SELECT sum(views) FROM days), 1),
  max(CASE place WHEN 1 THEN day END)
FROM days
GROUP BY page;
