"""Keys and signatures, with OpenSSL's command as the judge."""

import subprocess

import pytest

from support import trees
from support.archive_forge import Forge
from support.archive_reader import Archive


@pytest.fixture
def archive(cli):
    cli("archive", "compress", "-i", trees.write(cli.cwd / "tree", {"a": "one"}), "-o", "a.nar")
    cli("archive", "keygen", "me")
    return cli.cwd / "a.nar"


def openssl(cli, command):
    return subprocess.run(["openssl", *command.split()], cwd=cli.cwd, check=True, capture_output=True).stdout


def test_sign_and_verify(cli, archive):
    unsigned = archive.read_bytes()
    assert "not signed" in cli.fails("archive", "verify", archive, "--key", "me.pub", code=4)
    signer = cli.json("archive", "sign", archive, "--key", "me.key")["signed_by"]
    assert archive.read_bytes()[:-136] == unsigned
    cli("archive", "verify", archive, "--key", "me.pub")
    assert cli.json("archive", "info", archive)["signed_by"] == signer

    key, message, signature = Archive(archive).signature()
    assert openssl(cli, "pkey -in me.key -pubout -outform DER")[-32:] == key == bytes.fromhex(signer)
    cli.file("message", message)
    assert openssl(cli, "pkeyutl -sign -inkey me.key -rawin -in message") == signature


def test_only_the_named_key_counts(cli, archive):
    openssl(cli, "genpkey -algorithm ed25519 -out other.key")
    openssl(cli, "pkey -in other.key -pubout -out other.pub")
    cli("archive", "sign", archive, "--key", "me.key")
    assert "another key" in cli.fails("archive", "verify", archive, "--key", "other.pub", code=4)
    assert "replaced" in cli("archive", "sign", archive, "--key", "other.key").stderr
    cli("archive", "verify", archive, "--key", "other.pub")
    cli("archive", "verify", archive, "--key", "me.pub", code=4)


def test_a_signature_does_not_carry_over_to_another_index(cli, archive):
    cli("archive", "sign", archive, "--key", "me.key")
    forge = Forge()
    forged = forge.save(cli.cwd / "forged.nar", forge.leaf(forge.file(b"a", b"one")))
    assert Archive(forged).id == Archive(archive).id
    forged.write_bytes(forged.read_bytes() + Archive(forged).hash + archive.read_bytes()[-104:])
    assert "does not hold" in cli.fails("archive", "verify", forged, "--key", "me.pub", code=4)
    archive.write_bytes(archive.read_bytes()[:-1])
    assert "signature" in cli.fails("archive", "verify", archive, code=4)


def test_a_change_drops_the_signature_and_says_so(cli, archive):
    cli("archive", "sign", archive, "--key", "me.key")
    assert cli("archive", "append", "-i", "tree", "-o", archive).stderr == ""
    cli("archive", "compact", archive)
    cli("archive", "verify", archive, "--key", "me.pub")
    trees.write(cli.cwd / "tree", {"b": "two"})
    for command in (("append", "-i", "tree", "-o", archive), ("remove", archive, "a"), ("compact", archive)):
        assert "dropped the signature" in cli("archive", *command).stderr
        cli("archive", "verify", archive)
        assert "not signed" in cli.fails("archive", "verify", archive, "--key", "me.pub", code=4)
        cli("archive", "sign", archive, "--key", "me.key")


def test_key_files(cli, archive):
    secret = (cli.cwd / "me.key").read_text()
    assert (cli.cwd / "me.key").stat().st_mode & 0o077 == 0
    assert "never replaced" in cli.fails("archive", "keygen", "me")
    assert (cli.cwd / "me.key").read_text() == secret
    cli("archive", "sign", archive, "--key", "/dev/stdin", input=secret)
    public = (cli.cwd / "me.pub").read_text()
    for form in (
        public.replace("\n", "\r\n").encode("utf-16"),
        f"\ufeffOur key:\n  {public}",
        public.replace("\n", " "),
    ):
        cli("archive", "verify", archive, "--key", cli.file("saved.pub", form))

    assert "is a public key" in cli.fails("archive", "sign", archive, "--key", "me.pub")
    assert "is a secret key" in cli.fails("archive", "verify", archive, "--key", "me.key")
    openssl(cli, "genpkey -algorithm x25519 -out exchange.key")
    assert "not an Ed25519" in cli.fails("archive", "sign", archive, "--key", "exchange.key")
    openssl(cli, "pkey -in me.key -aes256 -passout pass:word -out locked.key")
    assert "is encrypted" in cli.fails("archive", "sign", archive, "--key", "locked.key")
