"""nilas reads the tables of another REST catalog: Nessie, with PyIceberg writing to S3."""

import contextlib
import os
import subprocess
from dataclasses import replace

import pyarrow as pa
import pytest
import requests
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io import load_file_io

from support import needs, nessie, processes


@pytest.fixture
def url(s3, tmp_path):
    """The address of Nessie's Iceberg catalog."""
    if not nessie.JAR.exists():
        needs.missing("Nessie; run `scripts/tools.sh nessie`")
    if not (java := nessie.java_21()):
        pytest.skip("Nessie needs Java 21 or later in /usr/lib/jvm")
    port = processes.free_port()
    command = [java, "-XX:TieredStopAtLevel=1", *nessie.arguments(s3, port)]
    url = f"http://127.0.0.1:{port}{nessie.BASE_PATH}"
    with (tmp_path / "nessie.log").open("w") as log:
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            env={**os.environ, **s3.env},
            stdout=log,
            stderr=log,
            preexec_fn=processes.die_with_parent,
        )

    def answers():
        assert process.poll() is None, (tmp_path / "nessie.log").read_text()[-3000:]
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"{url}/v1/config", timeout=60).ok
        return False

    try:
        processes.wait_until(answers, "Nessie to start", timeout=120)
        yield url
    finally:
        processes.stop(process)


def test_scan_and_graph_sync(cli, s3, url, falkordb):
    catalog = RestCatalog("nessie", uri=url)
    catalog.create_namespace("shop")
    catalog.create_namespace("shop.eu")
    table = catalog.create_table("shop.eu.orders", pa.schema({"id": pa.int64()}))

    def append(*ids):
        table.io = load_file_io(s3.properties)
        table.append(pa.table({"id": ids}))

    # The endpoint comes from the catalog; the proxy would stop a request to AWS.
    cli = replace(cli, extra_env={**s3.env, "AWS_ENDPOINT_URL": "", "https_proxy": s3.endpoint})
    mapping = cli.file(
        "g.yml",
        f"graph: g\nurl: {falkordb.url}\ncatalog: {{uri: '{url}'}}\n"
        "vertices: [{table: shop.eu.orders, label: O, key: id}]",
    )
    append(1, 2)
    assert cli.rows("shop.eu.orders", "--catalog", url) == [{"id": 1}, {"id": 2}]
    assert cli.json("graph", "sync", mapping)["vertices"] == 2
    append(3)
    assert cli.count("shop.eu.orders", "--catalog", f"{url}/main") == 3
    cli("graph", "sync", mapping)
    assert falkordb.query("g", "MATCH (o:O) RETURN sum(o.id)") == [[6]]
    assert "404" in cli.fails("scan", "shop.eu.absent", "--catalog", url)
