-- Who in three states sells in one category.
CREATE TABLE results WITH ('connector' = 'filesystem', 'path' = 'FOLDER/out', 'format' = 'csv') AS
SELECT p.name, p.city, p.state, a.id FROM auctions a JOIN people p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');
