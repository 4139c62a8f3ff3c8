"""Apache Iceberg's REST Compatibility Kit. docs/server.md gives the reason for each name below."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import needs
from support.paths import TOOLS
from support.server import Server

SUITE = "org.apache.iceberg.rest.RESTCompatibilityKitSuite"
WRITES_OUTSIDE = {"createViewWithCustomMetadataLocation"}
NEED_CLIENT_DELETES = {
    "testMetadataFileLocationsRemovalAfterCommit",
    "testRemoveUnusedSchemas",
    "testRemoveUnusedSpec",
}
NEED_A_LOCATION = {
    "completeCreateView",
    "createAndReplaceViewWithLocation",
    "testCompleteCreateOrReplaceTransactionCreate",
    "testCompleteCreateOrReplaceTransactionReplace",
    "testCompleteCreateTable",
    "testCompleteCreateTransaction",
    "testCompleteCreateTransactionMultipleSchemas",
    "testCompleteCreateTransactionV2",
    "testCompleteReplaceTransaction",
    "testCreateTableWithDefaultColumnValue",
    "testLoadTable",
    "updateViewLocation",
}
ODD_NAMES = {
    "testDropNamespaceWithNestedNamespace",
    "testListNestedNamespaces",
    "testNamespaceWithSlash",
    "testTableNameWithSlash",
}
SKIPPED_BY_THE_KIT = {
    "createAndDropEmptyNamespace",
    "createTableInUniqueLocation",
    "listNamespacesWithEmptyNamespace",
    "listTablesInEmptyNamespace",
    "listViewsInEmptyNamespace",
    "namespacePropertiesOnEmptyNamespace",
}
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


def kit_jars():
    if not (TOOLS / "jars" / "kit").is_dir():
        needs.missing("the Kit; run `scripts/tools.sh kit`")
    return TOOLS / "jars" / "kit"


def run_kit(server, folder, *selectors):
    """The names of the tests that passed, the messages of those that failed, and the names of those skipped."""
    settings = [f"-D{key}={value}" for key, value in {**SETTINGS, "uri": server.url}.items()]
    launcher = ["org.junit.platform.console.ConsoleLauncher", "execute", *selectors, "--reports-dir", folder]
    subprocess.run(
        [
            "java",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            f"{kit_jars()}/*:{folder}",
            *settings,
            *launcher,
            "--details=none",
        ],
        capture_output=True,
        check=False,
    )
    passed, failed, skipped = [], {}, set()
    for case in (
        case for file in folder.glob("TEST-*.xml") for case in ElementTree.parse(file).iter("testcase")
    ):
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
        passed, failed, skipped = run_kit(server, tmp_path, "-c", SUITE)
    assert failed.keys() == WRITES_OUTSIDE, failed
    assert skipped == SKIPPED_BY_THE_KIT | ODD_NAMES
    assert len(passed) == 146


def test_the_kit_with_the_guards_on(server, tmp_path):
    passed, failed, _ = run_kit(server, tmp_path, "-c", SUITE)
    assert failed.keys() == WRITES_OUTSIDE | NEED_A_LOCATION | NEED_CLIENT_DELETES, failed
    for name, message in failed.items():
        assert ("--allow-client-deletes" if name in NEED_CLIENT_DELETES else "--allow-location") in message
    assert len(passed) == 129


@pytest.mark.parametrize("name", sorted(ODD_NAMES))
def test_what_the_kit_has_no_switch_for(server, tmp_path, name):
    source = Path(__file__).with_name("OddNamesKit.java")
    subprocess.run(["javac", "-proc:none", "-cp", f"{kit_jars()}/*", "-d", tmp_path, source], check=True)
    passed, failed, _ = run_kit(server, tmp_path, f"--select-method=OddNamesKit#{name}")
    assert passed == [name], failed
