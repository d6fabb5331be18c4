-- The highest offers of each ten seconds.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT b.auction, b.price, b.bidder FROM (SELECT * FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))) b
JOIN (
  SELECT MAX(price) AS highest, window_start, window_end
  FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end
) m ON b.price = m.highest AND b.window_start = m.window_start AND b.window_end = m.window_end;
