CREATE TABLE order_lines (day TEXT, item_id INTEGER, quantity INTEGER);
CREATE TABLE top_items (day TEXT, item_id INTEGER, volume INTEGER);

-- Items 1 to 12 sell as many as their numbers, and item 1 has a large order too.
WITH RECURSIVE items (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM items WHERE id < 12)
INSERT INTO order_lines SELECT '2027-01-04', id, id FROM items;
INSERT INTO order_lines VALUES ('2027-01-04', 1, 99);
