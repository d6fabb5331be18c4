-- A filter and some calculations.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT auction, bidder, 0.908E0 * price AS euros,
  CASE WHEN HOUR(ts) >= 8 AND HOUR(ts) <= 18 THEN 'day' WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'night' ELSE 'other' END AS part,
  CHAR_LENGTH(url) - CHAR_LENGTH(REPLACE(url, 'c', '')) AS cs
FROM bids WHERE 0.908E0 * price > 1000000 AND 0.908E0 * price < 50000000;
