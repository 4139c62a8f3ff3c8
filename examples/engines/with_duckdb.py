"""Finds in SQL the orders that a branch has and main lacks. usage: with_duckdb.py URL BRANCH"""

import sys

import duckdb

url, branch = (word.replace("'", "''") for word in sys.argv[1:])
for name, ref in (("live", "main"), ("work", branch)):
    duckdb.execute(f"ATTACH '{ref}' AS {name} (TYPE iceberg, ENDPOINT '{url}', AUTHORIZATION_TYPE 'none')")
print(duckdb.sql("FROM work.shop.orders EXCEPT FROM live.shop.orders ORDER BY id").fetchall())
