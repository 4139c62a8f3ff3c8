"""Appends to shop.orders with PyIceberg. usage: with_pyiceberg.py URL BRANCH"""

import sys

import pyarrow as pa
from pyiceberg.catalog import load_catalog

url, branch = sys.argv[1:]
catalog = load_catalog("nilas", type="rest", uri=url, warehouse=branch)
orders = catalog.load_table("shop.orders")
orders.append(pa.table({"id": [101, 102], "item": ["tea", "jam"]}))
print(f"{orders.scan().count()} orders on {branch}")
