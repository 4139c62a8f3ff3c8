"""`graph init` on names and values."""

import random

import yaml

from support.syncing import Syncing


def propose(nilas, **tables):
    """Returns the vertices' keys, and the edges as (type, from table, to table, to column)."""
    for name, rows in tables.items():
        nilas.load(
            f"d.{name}", "\n".join(row if isinstance(row, str) else ",".join(map(str, row)) for row in rows)
        )
    text = nilas("graph", "init", *(f"d.{name}" for name in tables), "--graph", "g").stdout
    mapping = yaml.safe_load(nilas.file("mapping.yml", text).read_text())
    edges = mapping.get("edges", [])
    assert {entry["own"] for entry in mapping["vertices"] + edges} == {"mapped"}
    return (
        {entry["label"]: entry["key"] for entry in mapping["vertices"]},
        {(e["type"], e["from"]["table"][2:], e["to"]["table"][2:], e["to"]["column"]) for e in edges},
    )


def test_the_schema_of_tpc_h_gets_its_graph(nilas, falkordb):
    rng = random.Random(1)
    pick = rng.randint
    lines = [
        (o * 4, pick(1, 200), pick(1, 50), n + 1, pick(1, 50))
        for o in range(1, 301)
        for n in range(pick(1, 7))
    ]
    keys, edges = propose(
        nilas,
        region=["r_regionkey,r_name", *((i, f"R{i}") for i in range(5))],
        nation=["n_nationkey,n_name,n_regionkey", *((i, f"N{i}", i % 5) for i in range(25))],
        supplier=["s_suppkey,s_name,s_nationkey", *((i, f"S{i}", pick(0, 24)) for i in range(1, 51))],
        customer=["c_custkey,c_phone,c_nationkey", *((i, f"1-{i}", pick(0, 24)) for i in range(1, 151))],
        part=["p_partkey,p_size", *((i, pick(1, 50)) for i in range(1, 201))],
        partsupp=[
            "ps_partkey,ps_suppkey,ps_availqty,ps_comment",
            *((i // 4 + 1, i % 50 + 1, pick(1, 200), f"a {i}") for i in range(800)),
        ],
        orders=["o_orderkey,o_custkey,o_shippriority", *((i * 4, pick(1, 150), 0) for i in range(1, 301))],
        lineitem=["l_orderkey,l_partkey,l_suppkey,l_linenumber,l_quantity", *lines],
    )
    assert keys == {
        "Region": "r_regionkey",
        "Nation": "n_nationkey",
        "Supplier": "s_suppkey",
        "Customer": "c_custkey",
        "Part": "p_partkey",
        "Order": "o_orderkey",
        "Lineitem": ["l_orderkey", "l_linenumber"],
    }
    assert edges == {
        ("REGION", "nation", "region", "n_regionkey"),
        ("NATION", "supplier", "nation", "s_nationkey"),
        ("NATION", "customer", "nation", "c_nationkey"),
        ("PARTSUPP", "part", "supplier", "ps_suppkey"),
        ("CUSTOMER", "orders", "customer", "o_custkey"),
        ("ORDER", "lineitem", "orders", "l_orderkey"),
        ("PART", "lineitem", "part", "l_partkey"),
        ("SUPPLIER", "lineitem", "supplier", "l_suppkey"),
    }
    counts = {"vertices": 730 + len(lines), "edges": 1325 + 3 * len(lines), "stubs": 0, "shared_keys": 0}
    Syncing(nilas, falkordb).sync("full", "--url", falkordb.url, **counts)


def test_references_are_found_by_their_values_alone(nilas):
    keys, edges = propose(
        nilas,
        users=["login,boss,floor", *((f"u{i}", f"u{i // 3}", i % 3 + 1) for i in range(30))],
        items=["id,title", *((i, f"item {i}") for i in range(1, 41))],
        sales=[
            "receipt,buyer,thing,boxes",
            *((f"r{i}", f"u{i % 7}", i % 40 + 1, i % 4 + 1) for i in range(90)),
        ],
    )
    assert keys == {"User": "login", "Item": "id", "Sale": "receipt"}
    assert edges == {
        ("BOSS", "users", "users", "boss"),
        ("BUYER", "sales", "users", "buyer"),
        ("THING", "sales", "items", "thing"),
    }


def test_a_key_must_be_unique_in_every_row(nilas):
    late_repeat = ["id,day", *((i, "2024-01-01") for i in range(100_001)), (5, "2024-01-02")]
    keys, _ = propose(
        nilas, readings=late_repeat, gaps=["code,name", "a,x", ",y"], twins=["a,b", "1,1", "1,1"]
    )
    assert keys == {"Reading": ["id", "day"], "Gap": "name", "Twin": "a"}
    assert (nilas.cwd / "mapping.yml").read_text().count("# Rows share this entry's key") == 1


def test_parallel_edges_get_a_key(nilas, falkordb):
    flights = ["src,dst,day", "1,2,2024-01-01", "1,2,2024-01-02", "2,1,2024-01-01"]
    _, edges = propose(nilas, cities=["id", "7"], airports=["id", "1", "2"], flights=flights)
    assert edges == {("FLIGHTS", "airports", "airports", "dst")}
    Syncing(nilas, falkordb).sync("full", "--url", falkordb.url, edges=3, stubs=0)


def test_flights_get_a_key_among_many_numbers_and_references_with_gaps(nilas):
    numbers = [f"n{i}" for i in range(10)]
    flights = [
        (*[i % 2] * 10, f"C{i % 3}", i // 3 % 5, f"2013-01-{i // 15 + 1:02}", f"T{i % 13}", f"A{i % 31}")
        for i in range(300)
    ]
    keys, edges = propose(
        nilas,
        airlines=["carrier", *(f"C{i}" for i in range(3))],
        planes=["tailnum", *(f"T{i}" for i in range(9))],
        airports=["faa", *(f"A{i}" for i in range(29))],
        flights=[",".join([*numbers, "carrier,flight,day,tailnum,dest"]), *flights],
    )
    assert "Flight" in keys
    assert "# Rows share" not in (nilas.cwd / "mapping.yml").read_text()
    assert edges == {
        ("CARRIER", "flights", "airlines", "carrier"),
        ("TAILNUM", "flights", "planes", "tailnum"),
        ("DEST", "flights", "airports", "dest"),
    }
