-- Pass everything through.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT auction, bidder, price FROM bids;
