-- Select by a number.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT auction, price FROM bids WHERE MOD(auction, 123) = 0;
