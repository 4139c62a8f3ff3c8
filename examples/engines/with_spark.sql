-- Writes shop.orders, audits the rows while they are staged, and then publishes them.
--   nilas connect spark --ref etl > nilas.properties
--   spark-sql --properties-file nilas.properties -f with_spark.sql
ALTER TABLE nilas.shop.orders SET TBLPROPERTIES ('write.wap.enabled' = 'true');

SET spark.wap.branch = audit;
MERGE INTO nilas.shop.orders AS orders
USING (SELECT * FROM VALUES (1, 'coffee'), (201, 'bread') AS new(id, item)) AS changes ON orders.id = changes.id
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED THEN INSERT *;
RESET spark.wap.branch;

SELECT assert_true(count_if(item IS NULL) = 0) FROM nilas.shop.orders VERSION AS OF 'audit';
CALL nilas.system.fast_forward('shop.orders', 'main', 'audit');
