CREATE TABLE people (
  ms BIGINT, id BIGINT, name STRING, city STRING, state STRING,
  ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'FOLDER/person.csv', 'format' = 'csv');
