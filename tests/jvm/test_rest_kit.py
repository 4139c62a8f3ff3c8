"""Apache Iceberg's REST Compatibility Kit. docs/server.md gives the reason for each name below."""

import subprocess
from xml.etree import ElementTree

from support import needs
from support.paths import TOOLS
from support.server import Server

SETTINGS = {
    "rck.local": "false",
    "rck.requires-namespace-create": "true",
    "rck.supports-serverside-retry": "true",
    "rck.overrides-requested-location": "true",
    "rck.supports-names-with-dot": "true",
    "rck.supports-variant": "true",
    "warehouse": "main",
    "io-impl": "org.apache.iceberg.inmemory.InMemoryFileIO",
}


def run_kit(server, folder):
    """The names of the tests that passed, the messages of those that failed, and the names of those skipped."""
    jars = TOOLS / "jars" / "kit"
    if not jars.is_dir():
        needs.missing("the Kit; run `scripts/tools.sh kit`")
    settings = [f"-D{key}={value}" for key, value in {**SETTINGS, "uri": server.url}.items()]
    suite = "org.apache.iceberg.rest.RESTCompatibilityKitSuite"
    launcher = ["org.junit.platform.console.ConsoleLauncher", "execute", "-c", suite, "--reports-dir", folder]
    subprocess.run(
        ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*", *settings, *launcher, "--details=none"],
        capture_output=True,
        check=False,
    )
    passed, failed, skipped = [], {}, set()
    for case in ElementTree.parse(folder / "TEST-junit-platform-suite.xml").iter("testcase"):
        name = case.get("name").split("(")[0]
        faults = [*case.iter("failure"), *case.iter("error")]
        if faults:
            failed[name] = faults[0].text
        elif case.find("skipped") is not None:
            skipped.add(name)
        else:
            passed.append(name)
    return passed, failed, skipped


def test_the_kit_with_the_guards_off(nilas, tmp_path):
    with Server(nilas, "--allow-client-deletes", "--allow-location", "/tmp") as server:
        passed, failed, skipped = run_kit(server, tmp_path)
    print(len(passed), skipped)
    for k,v in failed.items(): print(k, v[:700])
    assert not failed
