"""How to start Nessie, with its versions in memory and its tables on a test's S3 server."""

import re
from pathlib import Path

from support.paths import TOOLS
from support.processes import free_port
from support.s3 import ACCESS_KEY, REGION, S3, SECRET_KEY

JAR = TOOLS / "jars" / "nessie" / "nessie-quarkus-0.99.0-runner.jar"
BASE_PATH = "/iceberg"


def java_21() -> Path | None:
    for release in Path("/usr/lib/jvm").glob("*/release"):
        if int(re.findall(r'JAVA_VERSION="(\d+)', release.read_text())[0]) >= 21:
            return release.with_name("bin") / "java"
    return None


def arguments(s3: S3, port: int) -> list[str]:
    """What follows `java`."""
    storage = "nessie.catalog.service.s3.default-options"
    settings = {
        "quarkus.http.host": "127.0.0.1",
        "quarkus.http.port": port,
        "quarkus.http.access-log.enabled": "false",
        "quarkus.management.host": "127.0.0.1",
        "quarkus.management.port": free_port(),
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
    return [*(f"-D{key}={value}" for key, value in settings.items()), "-jar", str(JAR)]
