"""What only MinIO can show: a certificate of its own, and an STS that is no mock."""

import pytest

from support.s3 import ACCESS_KEY, SECRET_KEY


def test_a_profile_trusts_a_certificate_and_assumes_a_role(cli, s3):
    if not s3.endpoint.startswith("https:"):
        pytest.skip("needs --minio")
    config = (
        "[default]\nrole_arn = arn:aws:iam::123456789012:role/lake\nsource_profile = default\n"
        f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
    )
    env = {**s3.env, "AWS_ACCESS_KEY_ID": "", "AWS_CA_BUNDLE": "", "AWS_CONFIG_FILE": "config"}
    storage = s3.prefix()
    cli.file("config", config)
    assert "certificate" in cli.fails("init", "lake", "--storage", storage, env=env)
    cli.file("config", f"{config}ca_bundle = {s3.env['AWS_CA_BUNDLE']}\n")
    cli("init", "lake", "--storage", storage, env=env)
    cli("load", "db.t", "-", "-w", "lake", input="id\n1\n", env=env)
    assert cli("scan", "db.t", "-w", "lake", env=s3.env).stdout == "id\n1\n"
