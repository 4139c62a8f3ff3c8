"""nilas reads the tables of another REST catalog: Nessie, with PyIceberg writing to S3."""

import contextlib
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
import requests
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io import load_file_io

from support import needs, processes
from support.paths import TOOLS
from support.s3 import ACCESS_KEY, REGION, SECRET_KEY, S3


def java_21():
    for release in Path("/usr/lib/jvm").glob("*/release"):
        if int(re.findall(r'JAVA_VERSION="(\d+)', release.read_text())[0]) >= 21:
            return release.with_name("bin") / "java"
    pytest.skip("Nessie needs Java 21 or later in /usr/lib/jvm")


@pytest.fixture(scope="module")
def s3():
    with S3() as running:
        yield running


@pytest.fixture
def nessie(s3, tmp_path):
    """The address of its Iceberg catalog."""
    jars = sorted((TOOLS / "jars" / "nessie").glob("*-runner.jar"))
    if not jars:
        needs.missing("Nessie; run `scripts/tools.sh nessie`")
    port = processes.free_port()
    storage = "nessie.catalog.service.s3.default-options"
    settings = {
        "quarkus.http.host": "127.0.0.1",
        "quarkus.http.port": port,
        "quarkus.management.host": "127.0.0.1",
        "quarkus.management.port": processes.free_port(),
        "quarkus.otel.sdk.disabled": "true",
        "nessie.catalog.default-warehouse": "lake",
        "nessie.catalog.warehouses.lake.location": s3.prefix(),
        f"{storage}.endpoint": s3.endpoint,
        f"{storage}.region": REGION,
        f"{storage}.path-style-access": "true",
        f"{storage}.request-signing-enabled": "false",
        f"{storage}.access-key": "urn:nessie-secret:quarkus:keys",
        "keys.name": ACCESS_KEY,
        "keys.secret": SECRET_KEY,
    }
    command = [java_21(), "-XX:TieredStopAtLevel=1", *(f"-D{k}={v}" for k, v in settings.items()), "-jar", jars[0]]
    url = f"http://127.0.0.1:{port}/iceberg"
    with (tmp_path / "nessie.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=tmp_path, env={**os.environ, **s3.env}, stdout=log, stderr=log, preexec_fn=processes.die_with_parent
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


def test_scan_and_graph_sync(cli, s3, nessie, falkordb):
    catalog = RestCatalog("nessie", uri=nessie)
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
        f"graph: g\nurl: {falkordb.url}\ncatalog: {{uri: '{nessie}'}}\n"
        "vertices: [{table: shop.eu.orders, label: O, key: id}]",
    )
    append(1, 2)
    assert cli.rows("shop.eu.orders", "--catalog", nessie) == [{"id": 1}, {"id": 2}]
    assert cli.json("graph", "sync", mapping)["vertices"] == 2
    append(3)
    assert cli.count("shop.eu.orders", "--catalog", f"{nessie}/main") == 3
    cli("graph", "sync", mapping)
    assert falkordb.query("g", "MATCH (o:O) RETURN sum(o.id)") == [[6]]
    assert "404" in cli.fails("scan", "shop.eu.absent", "--catalog", nessie)
