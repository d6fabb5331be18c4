-- The number of offers in each session of a bidder.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT bidder, COUNT(*) AS num FROM bids GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND);
