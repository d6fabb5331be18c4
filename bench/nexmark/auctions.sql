CREATE TABLE auctions (
  ms BIGINT, id BIGINT, item STRING, reserve BIGINT, seller BIGINT, category BIGINT,
  ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'FOLDER/auction.csv', 'format' = 'csv');
