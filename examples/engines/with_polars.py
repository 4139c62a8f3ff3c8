"""Counts shop.orders by item with Polars. usage: with_polars.py URL REF"""

import sys

import polars as pl
from pyiceberg.catalog import load_catalog

url, ref = sys.argv[1:]
catalog = load_catalog("nilas", type="rest", uri=url, warehouse=ref)
orders = pl.scan_iceberg(catalog.load_table("shop.orders"))
print(orders.group_by("item").len().sort("item").collect().rows())
