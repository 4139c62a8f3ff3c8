"""Where AWS credentials come from, and their renewal. Every source is a mock on loopback."""

import json
import random
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import parse_qsl

import pytest

from support import sigv4
from support.relay import Relay, Reply
from support.s3 import ACCESS_KEY, SECRET_KEY

ROLE = "arn:aws:iam::123456789012:role/lake"
ROLES = "/latest/meta-data/iam/security-credentials/"
EXPIRED = Reply(400, b"<Error><Code>ExpiredToken</Code><Message>Too old.</Message></Error>")


class Cloud:
    """`agent` is STS, a container's agent and the metadata service. `store` takes only the keys they gave."""

    def __init__(self, agent, store):
        self.agent, self.store = agent, store
        self.secrets = {"first": "first-secret"}
        self.expired = set()
        self.lifetime = timedelta(hours=1)
        self.signers = []
        self.forms = []
        agent.answer, store.answer = self.give, self.serve

    def issue(self, token_name="Token"):
        key = f"key{len(self.secrets)}"
        self.secrets[key] = f"secret/{key}"
        ends = (datetime.now(UTC) + self.lifetime).astimezone(timezone(timedelta(hours=-5)))
        keys = {"AccessKeyId": key, "SecretAccessKey": self.secrets[key], token_name: f"token+{key}"}
        return {**keys, "Expiration": ends.isoformat()}

    def give(self, request):
        if request.method == "POST":
            signer = (
                sigv4.signer(request, self.secrets, "sts") if "authorization" in request.headers else None
            )
            self.forms.append({**dict(parse_qsl(request.body.decode())), "signer": signer})
            fields = "".join(f"<{name}>{text}</{name}>" for name, text in self.issue("SessionToken").items())
            return Reply(200, f"<Result><Credentials>{fields}</Credentials></Result>".encode())
        if (request.method, request.target) == ("PUT", "/latest/api/token"):
            return Reply(200, b"pass")
        if request.target != "/container" and request.headers.get("x-aws-ec2-metadata-token") != "pass":
            return Reply(401)
        return Reply(200, b"lake\n" if request.target == ROLES else json.dumps(self.issue()).encode())

    def serve(self, request):
        key = sigv4.signer(request, self.secrets, "s3")
        if not key or request.headers.get("x-amz-security-token") != f"token+{key}":
            return Reply(403)
        self.signers.append(key)
        if key in self.expired:
            return Reply(400) if request.method == "HEAD" else EXPIRED
        return self.store.forward(sigv4.signed_again(request, ACCESS_KEY, SECRET_KEY))


@pytest.fixture
def cloud(s3):
    with Relay(s3.endpoint) as agent, Relay(s3.endpoint) as store:
        yield Cloud(agent, store)


@pytest.fixture
def cli(cli, s3, cloud):
    env = {
        **s3.env,
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
        "AWS_ENDPOINT_URL": cloud.store.url,
        "AWS_ENDPOINT_URL_STS": cloud.agent.url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": cloud.agent.url,
        "AWS_EC2_METADATA_DISABLED": "false",
        "AWS_CONFIG_FILE": str(cli.cwd / "config"),
    }
    cli.file("token", "the.web.token\n")
    return replace(cli, extra_env=env)


@pytest.fixture
def folder(cli, s3):
    """Of twelve files, which are read at once."""
    prefix = s3.prefix()
    s3.put_files({f"{prefix}/{i}.csv": cli.file(f"{i}.csv", f"id\n{i}\n") for i in range(12)})
    return prefix


def load(cli, folder, env=None, code=0):
    cli("init", "lake", code=None)
    return cli("load", "db.t", folder, "-w", "lake", env=env, code=code)


def container(cloud):
    return {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{cloud.agent.url}/container"}


WEB = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": ROLE}
FIRST = "aws_access_key_id = first\naws_secret_access_key = first-secret\n"
SOURCES = {
    "web identity": ("", WEB),
    "web identity in a profile": (f"role_arn = {ROLE}\nweb_identity_token_file = token", {}),
    "role": (f"role_arn = {ROLE}\nsource_profile = default\n{FIRST}", {}),
    "instance": ("", {"NILAS_AWS_INSTANCE_ROLE": "true"}),
    "container": ("", None),
}


@pytest.mark.parametrize("source", SOURCES)
def test_keys_are_fetched_once_and_again_when_they_expire_midway(cli, cloud, folder, source):
    profile, env = SOURCES[source]
    cli.file("config", f"[default]\n{profile}\n")

    def expire_after_two(request):
        if len(cloud.signers) >= 2:
            cloud.expired.add("key1")
        return cloud.serve(request)

    cloud.store.answer = expire_after_two
    load(cli, folder, container(cloud) if env is None else env)
    assert cli.count("db.t", "-w", "lake") == 12
    assert set(cloud.signers) == {"key1", "key2"}
    assert len(cloud.secrets) == 3


def test_keys_are_renewed_by_the_clock_with_the_newest_token(cli, cloud, folder):
    cloud.lifetime = timedelta(0)

    tokens = [cli.file("next", "the.next.token")]
    lock = threading.Lock()

    def outlast_the_first(request):
        with lock:
            if tokens:
                tokens.pop().replace(cli.cwd / "token")
                time.sleep(1.1)
        return cloud.serve(request)

    cloud.store.answer = outlast_the_first
    load(cli, folder, WEB)
    assert [form["WebIdentityToken"] for form in (cloud.forms[0], cloud.forms[-1])] == [
        "the.web.token",
        "the.next.token",
    ]
    assert cloud.forms[0]["Action"] == "AssumeRoleWithWebIdentity"
    assert (cloud.forms[0]["RoleArn"], cloud.forms[0]["signer"]) == (ROLE, None)
    assert cloud.signers[-1] != "key1"


def test_roles_chain_from_the_instances(cli, cloud, folder):
    cli.file(
        "config",
        f"[default]\nrole_arn = {ROLE}2\nsource_profile = middle\nexternal_id = a&b\nduration_seconds = 900\n"
        f"role_session_name = me\n[profile middle]\nrole_arn = {ROLE}\ncredential_source = Ec2InstanceMetadata\n",
    )
    load(cli, folder)
    assert [(form["RoleArn"], form["signer"]) for form in cloud.forms] == [
        (ROLE, "key1"),
        (f"{ROLE}2", "key2"),
    ]
    assert (
        cloud.forms[1].items()
        >= {"ExternalId": "a&b", "DurationSeconds": "900", "RoleSessionName": "me"}.items()
    )
    assert set(cloud.signers) == {"key3"}


def test_a_containers_token_is_sent_past_any_proxy(cli, cloud, folder):
    env = {**container(cloud), "AWS_CONTAINER_AUTHORIZATION_TOKEN": "older"}
    load(cli, folder, env)
    load(cli, folder, {**env, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "token"})
    assert [request.headers["authorization"] for request in cloud.agent.seen] == ["older", "the.web.token"]
    cloud.store.answer = lambda _: Reply(403)
    load(cli, folder, {**env, "http_proxy": cloud.store.url, "no_proxy": "", "NO_PROXY": ""}, code=1)
    assert len(cloud.agent.seen) == 3


def test_a_process_is_run_again_when_its_keys_expire(cli, cloud, folder):
    for runs in (1, 2):
        cli.file(f"keys {runs}", json.dumps({"Version": 1, **cloud.issue("SessionToken")}))
    cli.file("config", '[default]\ncredential_process = echo >>runs; cat - "keys $(wc -l <runs)"\n')
    cloud.expired.add("key1")
    load(cli, folder)
    assert (cli.cwd / "runs").read_text() == "\n\n"
    assert cloud.signers[-1] == "key2"


def test_the_instance_is_not_asked_unless_told(cli, cloud, folder):
    assert "NILAS_AWS_INSTANCE_ROLE" in load(cli, folder, code=1).stderr
    env = {"NILAS_AWS_INSTANCE_ROLE": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    assert "AWS_EC2_METADATA_DISABLED" in load(cli, folder, env, code=1).stderr
    assert cloud.agent.seen == []


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ("credential_process = exit 3 # hidden", "credential_process: it exited with 3"),
        ("credential_process = echo hidden", "no JSON"),
        ("credential_process = yes hidden 2>&-", "more than 65536 bytes"),
        ("""credential_process = echo '{"Version": 2}'""", "Version"),
        ("""credential_process = echo '{"Version": 1, "SecretAccessKey": "hidden"}'""", "no AccessKeyId"),
        (f"role_arn = {ROLE}", "just one of"),
        (f"role_arn = {ROLE}\nmfa_serial = x", "mfa_serial"),
        (f"role_arn = {ROLE}\nsource_profile = b\n[b]\nrole_arn = x\nsource_profile = default", "circle"),
        (f"role_arn = {ROLE}\nsource_profile = absent", "'absent', which has none"),
        (f"role_arn = {ROLE}\ncredential_source = Elsewhere", "'Elsewhere'"),
        (f"role_arn = {ROLE}\nweb_identity_token_file = absent", "absent"),
        (f"role_arn = {ROLE}\nweb_identity_token_file = token", "403 AccessDenied"),
    ],
)
def test_a_source_that_fails_is_named_and_nothing_goes_unsigned(cli, cloud, profile, cause):
    cli.file("config", f"[default]\n{profile}\n")
    cloud.agent.answer = lambda _: Reply(403, b"<Error><Code>AccessDenied</Code></Error>")
    message = load(cli, "s3://lake/a.csv", code=1).stderr
    assert cause in message
    assert "hidden" not in message
    assert "the.web.token" not in message
    assert cloud.store.seen == []


KEYS = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"


@pytest.fixture
def by_profile(cli, cloud, s3):
    """Scans with the settings of a config file. A misread one leads to the relay, as a proxy, and not to AWS."""
    location = f"{s3.prefix()}/a.parquet"
    cli("init", "lake")
    cli("load", "db.t", "-", "-w", "lake", input="id\n1\n")
    cli("scan", "db.t", "-w", "lake", "-o", location, env=s3.env)
    cloud.store.answer = cloud.store.forward

    def scan(config, code=0, **env):
        cli.file("config", config)
        result = cli("scan", location, code=code, env={"https_proxy": cloud.store.url, **env})
        return result.stderr if code else result.stdout

    return scan


def test_profiles_are_read_as_people_write_them(cli, by_profile):
    plain = f"[default]\n{KEYS}"
    for config in (
        "\ufeff" + plain,
        plain.replace("\n", "\r"),
        plain.replace("\n", " # mine\r\n"),
        plain.replace(" =", ":"),
        plain.replace("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
        plain.replace(SECRET_KEY, f'"{SECRET_KEY}"'),
        f"{plain}  sqs =\n    aws_access_key_id = other\n",
        f"{plain}[broken\naws_access_key_id = other\n",
    ):
        assert by_profile(config) == "id\n1\n"
    env = {"AWS_PROFILE": "", "AWS_DEFAULT_PROFILE": "my work", "HOME": str(cli.cwd)}
    assert by_profile(f'[profile "my work"]\n{KEYS}', AWS_CONFIG_FILE="~/config", **env) == "id\n1\n"
    keys = {"AWS_ACCESS_KEY_ID": f"{ACCESS_KEY}\n", "AWS_SECRET_ACCESS_KEY": f"{SECRET_KEY}\r\n"}
    assert by_profile("not needed", **keys) == "id\n1\n"


def test_a_profile_that_cannot_be_read_is_named_by_its_line(cloud, by_profile):
    for config, cause in (
        (f"# mine\r\n[default\n{KEYS}", "config: line 2 is neither"),
        (KEYS, "config: line 1 is neither"),
        (f"[default]\naws_access_key_id = a\n{SECRET_KEY}\n", "config: line 3 is neither"),
        (f"[default]\n{KEYS}".encode("utf-16"), "config: line 1 is not in UTF-8"),
        ("[default]\naws_access_key_id = a\n", "has no aws_secret_access_key"),
        (f"[default]\n{KEYS}services = absent\n", "needs a section [services absent]"),
        (f"[default]\n{KEYS}endpoint_url = http://me:{ACCESS_KEY}@127.0.0.1:1\n", "no password"),
    ):
        env = {"AWS_ENDPOINT_URL": "", **container(cloud)}
        message = by_profile(config, code=1, **env)
        assert cause in message
        assert SECRET_KEY not in message
        assert ACCESS_KEY not in message
    assert cloud.agent.seen == cloud.store.seen == []


def test_a_services_section_gives_the_endpoints(cloud, by_profile):
    cloud.store.answer = cloud.serve
    config = (
        f"[default]\nrole_arn = {ROLE}\nweb_identity_token_file = token\nservices = near\n"
        f"endpoint_url = {cloud.agent.url}/wrong\n[services near]\n"
        f"s3 =\n  endpoint_url = {cloud.store.url}\nsts =\n  endpoint_url = {cloud.agent.url}/sts\n"
    )
    assert by_profile(config, AWS_ENDPOINT_URL="", AWS_ENDPOINT_URL_STS="") == "id\n1\n"
    assert [request.target for request in cloud.agent.seen] == ["/sts/"]


def test_an_upload_outlives_the_keys_that_began_it(cli, cloud, s3):
    content = random.Random(1).randbytes(9 << 20)
    location = f"{s3.prefix()}/a.nar"

    def expire_once_begun(request):
        reply = cloud.serve(request)
        if reply.status == 200 and request.method == "POST":
            cloud.expired.add(cloud.signers[-1])
        return reply

    cloud.store.answer = expire_once_begun
    cli("archive", "compress", "-i", cli.file("large", content), "-o", location, env=WEB)
    assert (cloud.signers[0], cloud.signers[-1]) == ("key1", "key2")
    assert cli("archive", "cat", location, "large", env=s3.env).raw == content


def test_a_catalog_that_calls_the_keys_expired_gets_new_ones(cli, cloud, server):
    server.nilas.load("db.t", "id\n1\n")
    signers = []
    with Relay(server.url) as glue:

        def answer(request):
            signers.append(sigv4.signer(request, cloud.secrets, "execute-api"))
            if "/tables/" in request.target and signers[-1] == "key1":
                return Reply(403, b"{}", {"x-amzn-ErrorType": "ExpiredTokenException"})
            return glue.forward(replace(request, headers={}))

        glue.answer = answer
        options = ["--catalog", glue.url, "--catalog-option", "rest.sigv4-enabled=true"]
        assert cli("scan", "db.t", *options, env=WEB).stdout == "id\n1\n"
    assert signers == ["key1", "key1", "key2"]
