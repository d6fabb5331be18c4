-- Convert the currency.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT auction, bidder, 0.908E0 * price AS euros FROM bids;
