CREATE TABLE bids (
  ms BIGINT, auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING,
  ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'FOLDER/bid.csv', 'format' = 'csv');
