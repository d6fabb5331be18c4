-- Each offer in one category, with its item.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT b.auction, b.bidder, b.price, b.channel, b.url, a.item, a.reserve, a.seller
FROM bids b JOIN auctions a ON b.auction = a.id WHERE a.category = 10;
