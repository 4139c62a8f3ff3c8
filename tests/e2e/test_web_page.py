"""The web page, in a browser."""

import json
import re
import signal
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from support.browsers import accessibility_faults, chromium, firefox, settle, watched_page
from support.provider import Provider
from support.server import SCHEMA, Server
from support.team import GRANTS, serving_team, token_of

MARKUP = "<img src=x onerror=document.title='hit'>"
T = "sales.orders"
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


def visit(page, server, fragment=""):
    page.goto("about:blank")
    page.goto(f"{server.url}/#{fragment}")
    settle(page)


def sign_in(page, server, token, fragment=""):
    visit(page, server, fragment)
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in", exact=True).click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    settle(page)


def click(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).click()


def rows(page, label):
    return page.get_by_role("group", name=label, exact=True).locator("tbody tr")


def cells(page, label):
    return rows(page, label).locator("th, td")


def upsert(nilas, csv, *args):
    return nilas.load(T, f"id,item,total\n{csv}\n", "--mode", "upsert", *args)


@pytest.fixture
def diverged(nilas):
    """dev/a and main changed rows 1 and 2 differently, and dev/a changed more."""
    nilas.load(T, "id,item,total\n1,tea,5\n2,jam,6\n3,ham,7\n4,egg,8\n", "--key", "id", "-m", "First")
    nilas("protect", "main", "--check-text", f"checks: [{{table: {T}, always: total < 100}}]")
    for name in ("dev/a", "dev/b"):
        nilas("branch", name)
    upsert(nilas.at("dev/a"), "1,oolong,5\n2,jam,200\n3,ham,9\n5,oat,1", "-m", "Theirs")
    nilas.at("dev/a")("delete", T, "--where", "id = 4", "-m", "No eggs")
    upsert(nilas.at("dev/b"), "1,sencha,5\n2,jam,60", "-m", "Ours")
    nilas.at("dev/b").load("sales.later", "id\n1\n")
    nilas("merge", "dev/b")
    return nilas


def test_a_reader_sees_a_review_and_cannot_merge(page, diverged):
    with serving_team(diverged) as team:
        sign_in(page, team.server, token_of("aud"), "page=branches")
        click(page, "Review dev/a")
        expect(page.locator(".verdict")).to_have_text("dev/a conflicts with main in 1 table.")
        expect(rows(page, "Versions of id = 1").locator(".changed")).to_have_text(["tea", "sencha", "oolong"])
        expect(page.locator(".commits .message")).to_have_text(["No eggs", "Theirs"])
        expect(page.locator(".change summary b")).to_have_text([T])
        expect(rows(page, f"Changed rows of {T}")).to_have_text(
            [
                "updated1tea → oolong5",
                "updated2jam6 → 200",
                "updated3ham7 → 9",
                "inserted5oat1",
                "deleted4egg8",
            ]
        )
        expect(page.locator(".change .changed")).to_have_count(3)
        expect(page.get_by_role("radio")).to_have_count(0)

        diverged("branch", "dev/c")
        upsert(diverged.at("dev/c"), "3,ham,8")
        page.get_by_label("Changes of").fill("dev/c")
        click(page, "Compare", "button")
        expect(page.locator(".verdict")).to_have_text("dev/c merges into main, and passes its checks.")
        expect(page.locator(".merge")).to_contain_text("someone else must merge it")
        expect(page.get_by_role("button", name="Merge")).to_have_count(0)


def test_a_writer_settles_conflicts_by_keyboard_and_merges(page, diverged):
    def take(key, version):
        page.get_by_role("group", name=f"Versions of {key}").get_by_label(version, exact=True).press("Space")

    with serving_team(diverged) as team:
        sign_in(page, team.server, token_of("eve"), "page=compare&to=dev/a")
        expect(page.locator(".banner")).to_contain_text("Your grants show only some tables")
        click(page, "Let dev/a win the rest", "button")
        expect(page.locator(".verdict")).to_have_text("The result would fail the checks of main.")
        expect(rows(page, "Checks")).to_contain_text(["failed"])
        click(page, "Start over", "button")
        take("id = 1", "dev/a")
        page.get_by_role("button", name="Settle these").press("Enter")
        expect(page.locator(".conflict legend")).to_have_text(["id = 2"])
        expect(page.locator(".merge")).to_be_focused()
        take("id = 2", "main")
        page.get_by_role("button", name="Settle these").press("Enter")
        expect(page.locator(".merge")).to_contain_text("In all, it inserts 1 row, updates 2 and deletes 1.")
        page.get_by_label("Message").fill("Reviewed")
        page.keyboard.press("Enter")
        expect(page.locator(".verdict")).to_have_text("Merged dev/a into main.")
    merged = sorted(tuple(row.values()) for row in diverged.rows(T))
    assert merged == [(1, "oolong", 5), (2, "jam", 60), (3, "ham", 9), (5, "oat", 1)]
    assert [(each["author"], each["message"]) for each in diverged.json("log", "-n", 1)] == [
        ("eve", "Reviewed")
    ]


@pytest.mark.parametrize("moved", ["main", "etl"])
def test_nothing_is_merged_if_a_branch_moved(page, server, nilas, moved):
    nilas.load(T, "id\n1\n")
    nilas("branch", "etl")
    nilas.at("etl").load(T, "id\n2\n")
    visit(page, server, "page=compare&to=etl")
    nilas.at(moved).load("other.t", "id\n1\n")
    click(page, "Merge", "button")
    expect(page.locator(".verdict")).to_have_text(
        re.compile(f"^{moved} has moved from .* nothing was merged")
    )
    assert nilas.count(T) == 1
    click(page, "Review it as it is now", "button")
    click(page, "Merge", "button")
    expect(page.locator(".verdict")).to_have_text("Merged etl into main.")
    assert nilas.count(T) == 2


def test_a_table_that_conflicts_as_a_whole_is_taken_from_one_side(page, server, nilas):
    nilas.load(T, "id\n1\n")
    nilas("branch", "etl")
    nilas.at("etl")("table", "drop", T)
    nilas.load(T, "id\n2\n")
    visit(page, server, "page=compare&to=etl")
    expect(page.locator(".table-conflict")).to_contain_text("it would be dropped")
    page.get_by_role("radio", name="Take it as etl has it, losing all changes of main").check()
    click(page, "Settle these", "button")
    click(page, "Merge", "button")
    expect(page.locator(".verdict")).to_have_text("Merged etl into main.")
    assert nilas.json("table", "list") == []
    expect(page.locator("aside")).to_contain_text("No tables.")


def test_a_review_shows_what_is_no_plain_change_of_rows(page, server, nilas):
    def change_view(ref, sql):
        version = {"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "summary": {}, "default-namespace": []}
        version["representations"] = [{"type": "sql", "sql": sql, "dialect": "spark"}]
        if ref == "main":
            return server.post(
                "/v1/main/namespaces/s/views", {"name": "v.1", "schema": SCHEMA, "view-version": version}
            )
        updates = [{"action": "add-view-version", "view-version": version}]
        updates.append({"action": "set-current-view-version", "view-version-id": -1})
        return server.post(f"/v1/{ref}/namespaces/s/views/v.1", {"updates": updates})

    long, branch = "a" * 70, nilas.at("d")
    nilas.load("s.again", "id\n1\n")
    nilas.load("s.wider", f"id,n,t\n1,10,x\n2,20,x\n3,30,{long}1\n4,40,x\n", "--key", "id")
    nilas("table", "tag", "s.wider", "audit")
    change_view("main", "select 1")
    nilas("branch", "d")
    branch("table", "drop", "s.again")
    branch.load("s.again", "id\n5\n", "--key", "id")
    branch.load("s.wider", f'id,n,t\n1,10.5,x\n2,20,"x "\n3,30,{long}2\n', "--mode", "upsert", "--evolve")
    branch("table", "tag", "s.wider", "audit", "--drop")
    change_view("d", "select 2")

    visit(page, server, "page=compare&to=d")
    for kind, row, setting in [
        ("dropped", "deleted1", "Column dropped id: long"),
        ("added", "inserted5", "Key id"),
    ]:
        card = page.locator(".change", has=page.locator(f".badge.{kind}"))
        expect(card.locator("tbody tr")).to_have_text([row])
        expect(card).to_contain_text(setting)
    card = page.locator(".change", has_text="s.wider")
    expect(card.locator(".settings li")).to_have_text(
        ["Column replaced n: long → n: double", re.compile("^The table's tag audit at snapshot")]
    )
    expect(card.locator("tbody tr")).to_have_count(3)
    expect(card.locator(".changed")).to_contain_text(["10.0 → 10.5", '"x" → "x "', "aaa1…"])
    expect(page.locator(".change", has_text="v.1")).to_contain_text("SQL for spark select 1 → select 2")
    page.locator(".tree a", has_text="v.1").click()
    expect(page.locator("main pre").first).to_have_text("select 1")


def test_many_conflicts_and_a_column_in_dispute(page, server, nilas):
    def load(ref, value):
        nilas.at(ref).load(
            T, "id,v\n" + "".join(f"{n},{value}\n" for n in range(60)), "--key", "id", "--mode", "upsert"
        )

    load("main", "base")
    nilas.load("s.col", "id,a,b\n1,x,1\n", "--key", "id")
    nilas("branch", "d")
    for ref in ("main", "d"):
        load(ref, ref)
    nilas("table", "alter", "s.col", "--drop", "a")
    nilas.load("s.col", "id,b\n9,9\n")
    nilas.at("d").load("s.col", "id,a,b\n1,y,1\n", "--mode", "upsert")
    visit(page, server, "page=compare&to=d")
    expect(page.locator(".conflict")).to_have_count(50)
    click(page, "Show more conflicts", "button")
    expect(page.locator(".conflict")).to_have_count(60)
    rows(page, "Versions of id = 59").get_by_label("main").check()
    click(page, "Let d win the rest", "button")
    click(page, "Merge", "button")
    expect(page.locator(".verdict")).to_have_text("Merged d into main.")
    assert [row["id"] for row in nilas.rows(T) if row["v"] != "d"] == [59]
    assert {row["id"]: row["a"] for row in nilas.rows("s.col")} == {1: "y", 9: None}


def test_compare_shows_settings_and_asks_again(page, server, nilas):
    nilas.load(T, "id\n1\n")
    nilas("tag", "v1")
    nilas("table", "alter", T, "--add", "price:double", "--set", "owner=ops", "--partition-by", "id")
    visit(page, server, "page=compare&from=v1&to=main")
    expect(page.locator(".settings li")).to_have_text(
        ["Column added price: double", "Partitioning none → id", "Property owner ops"]
    )
    expect(page.locator(".change")).to_contain_text("No row differs.")
    nilas.load(T, "id,price\n2,1.5\n")
    for _ in range(2):
        click(page, "Compare", "button")
        expect(rows(page, f"Changed rows of {T}")).to_have_count(nilas.count(T) - 1)
        nilas.load(T, "id,price\n3,1.5\n")
    visit(page, server, "page=compare&from=main&to=v1&direct=on")
    expect(rows(page, f"Changed rows of {T}").locator("th")).to_have_text(["deleted"] * 3)


def test_the_graph_and_a_commit_after_gc(page, server, nilas):
    visit(page, server)
    expect(page.locator(".first-steps")).to_contain_text(f"nilas -w {server.url} load")
    nilas.load(T, "id\n1\n", "-m", "First")
    nilas("branch", "etl")
    nilas.at("etl").load(T, "id\n2\n", "-m", "More")
    nilas.load("shop.people", "id\n1\n", "-m", "People")
    nilas("merge", "etl", "-m", "Merge etl")
    visit(page, server, "limit=0")
    lanes = {
        row.locator(".message").inner_text(): int(row.locator("circle").get_attribute("cx"))
        for row in page.locator(".commit").all()
    }
    assert lanes["Merge etl"] == lanes["People"] == lanes["First"] < lanes["More"]
    page.locator(".commit", has_text="More").click()
    expect(cells(page, f"Changed rows of {T}")).to_have_text(["inserted", "2"])
    nilas("branch", "etl", "--drop")
    nilas("gc", "--keep", "0s")
    visit(page, server)
    page.locator(".commit").first.click()
    expect(page.locator("main")).to_contain_text("Old versions were collected")
    visit(page, server, "ref=nope")
    expect(page.get_by_role("alert")).to_contain_text("nope")


def test_a_table_with_its_commits_snapshots_and_blame(page, server, nilas):
    nilas.load(T, "id,item,total\n1,tea,5\n2,jam,6\n", "--key", "id", "--partition-by", "item", "-m", "First")
    first = nilas.json("table", "show", T)["current_snapshot_id"]
    nilas("table", "alter", T, "--rename", "item:what", "--drop", "total", "-m", "Alter")
    nilas.load(T, "id,what\n2,ham\n3,egg\n", "--mode", "upsert", "--author", "ada", "-m", "Second")
    nilas("table", "tag", T, "v1", "--at", first)
    nilas.load(T, "id,what\n8,x\n", "--stage", "audit")
    for _ in range(2):
        nilas.load(T, "id,what\n9,x\n", "--table-branch", "side")

    visit(page, server, f"table={T}&blame=on&where=id%3D2")
    expect(cells(page, "Rows")).to_have_text([re.compile("^ada .* Second$"), "2", "ham"])
    expect(page.locator(".figures")).to_contain_text("Partitioned bywhat")
    page.get_by_label("Filter").fill("nope = 1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("nope")
    click(page, "Commits")
    expect(page.locator(".commit .message").last).to_have_text("First")
    click(page, "Details")
    expect(page.locator("dd").first).to_have_text("id")
    expect(page.locator("main")).not_to_contain_text("nilas.key")
    click(page, "Snapshots")
    expect(rows(page, "Snapshots").locator(".badge")).to_have_text(
        ["branch side", "on side", "staged as audit", "current", "tag v1"]
    )
    expect(page.locator("figcaption").first).to_have_text("Rows 2 at first, 3 now, 3 at most")
    click(page, str(first))
    expect(page.locator("thead th")).to_have_text(["id", "item", "total"])
    expect(page.locator(".figures b")).to_contain_text(["2", "3"])
    click(page, "Schema")
    expect(rows(page, "Schema").locator("code")).to_have_text(["long", "string", "long"])


def test_long_lists_have_pages_and_upkeep_has_a_hint(page, server, nilas):
    nilas.load(T, "id\n" + "".join(f"{n}\n" for n in range(70)))
    for n in range(70, 121):
        nilas.load(T, f"id\n{n}\n")
    for fragment, items, left in [
        (f"table={T}&where=id%3C53", "tbody tr", 3),
        (f"table={T}&where=id%3C53&blame=on", "tbody tr", 3),
        (f"table={T}&tab=Snapshots", "tbody tr", 2),
        ("", ".commit", 3),
    ]:
        visit(page, server, fragment)
        expect(page.locator(items)).to_have_count(50)
        page.get_by_role("button", name="Next").press("Enter")
        expect(page.locator(items)).to_have_count(left)
        expect(page.get_by_role("button", name="Next")).to_be_disabled()
        if "where" in fragment:
            expect(page.locator("tbody td.number")).to_have_text(["50", "51", "52"])
    visit(page, server, "page=compare&from=main~30&to=main")
    page.get_by_role("group", name="Pages of changed rows").get_by_role("button", name="Next").click()
    expect(rows(page, f"Changed rows of {T}").locator("td")).to_have_text([str(n) for n in range(116, 121)])
    visit(page, server, f"table={T}")
    expect(page.locator(".banner")).to_contain_text("Upkeep is due")
    nilas("maintain")
    visit(page, server, f"table={T}")
    expect(page.locator(".banner")).to_have_count(0)


def test_values_read_as_scan_prints_them_in_both_browsers(page, server, nilas, tmp_path):
    nested = pa.struct([("b", pa.int64()), ("1", pa.decimal128(25, 2))])
    table = {
        "9": [2**63 - 1],
        "1": [Decimal("12345678901234567890.1000")],
        "s": pa.array([{"b": -(2**63) + 1, "1": Decimal("1.50")}], nested),
        "m": pa.array([[("2", 1.0), ("1", 1e300)]], pa.map_(pa.string(), pa.float64())),
        "l": [[2**53 + 1, None]],
        "t": ['a, "b": [\\'],
    }
    pq.write_table(pa.table(table), tmp_path / "odd.parquet")
    nilas("load", T, tmp_path / "odd.parquet")
    line = nilas("scan", T, "--format", "jsonl").stdout.strip()
    fragment = f"table={T}"
    visit(page, server, fragment)
    shown = page.locator("tbody td").all_text_contents()
    names = page.locator("thead th").all_text_contents()
    texts = [*shown[:-1], json.dumps(shown[-1])]
    assert "{" + ",".join(f'"{name}":{text}' for name, text in zip(names, texts, strict=True)) + "}" == line
    assert shown[:2] == ["9223372036854775807", "12345678901234567890.1000"]
    with firefox(tmp_path / "profile") as other:
        assert other.texts(f"{server.url}/#{fragment}", "tbody td") == shown
        assert other.texts(f"{server.url}/#commit=main", "tbody td") == shown


def test_long_values_and_types_can_be_read_whole(page, server, nilas):
    text, member = "word " * 99 + "end", "member_" * 10
    nilas("load", T, nilas.file("a.jsonl", json.dumps({"text": text, "s": {member: 1}})))
    visit(page, server, f"table={T}")
    expect(page.get_by_text(text)).to_be_hidden()
    page.locator("td summary").first.press("Enter")
    expect(page.get_by_text(text)).to_be_visible()
    click(page, "Schema")
    rows(page, "Schema").locator("summary").click()
    expect(page.get_by_text(f"struct<{member}: long>")).to_be_visible()


def test_ten_thousand_tables_are_a_tree_that_draws_what_is_open(page, server, nilas):
    nilas.load("warehouse.area_7.table_42", "id\n1\n")
    names = [f"warehouse.area_{n // 250}.table_{n % 250}" for n in range(10_000)]
    page.route(
        "**/api/v1/tables?*",
        lambda route: route.fulfill(json=[{"name": name, "type": "table"} for name in names]),
    )
    visit(page, server)
    expect(page.locator(".tree li")).to_have_count(41)
    page.locator(".tree summary", has_text="area_7").click()
    click(page, "150 more", "button")
    expect(page.get_by_role("link", name="table_100")).to_be_focused()
    page.get_by_label("Search tables").fill("AREA_7. _42")
    expect(page.locator(".tree a")).to_have_text(["warehouse.area_7.table_42"])
    page.evaluate("scrollTo(0, 500)")
    page.locator(".tree a").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("table_42")
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()
    expect(page.locator("main")).to_be_focused()
    expect(page.get_by_label("Search tables")).to_have_value("AREA_7. _42")


def test_a_paused_or_stopped_server(page, server, nilas):
    nilas.load(T, "id\n1\n")
    visit(page, server, f"table={T}")
    server.process.send_signal(signal.SIGSTOP)
    try:
        click(page, "History")
        expect(page.locator("main")).to_have_text("Loading…")
    finally:
        server.kill()
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    server.start()
    click(page, "Try again", "button")
    expect(page.locator(".commit")).to_have_count(2)


def test_sign_in_and_out_and_markup_stays_text(page, nilas):
    name = f'db."{MARKUP}"'
    nilas.load(name, f"k,{MARKUP}\n1,a\n", "--key", "k")
    nilas("branch", "<i>b")
    for ref in ("main", "<i>b"):
        nilas.at(ref).load(
            name, f"k,{MARKUP}\n1,{MARKUP}{ref}\n", "--mode", "upsert", "-m", MARKUP, "--author", MARKUP
        )
    with Server(nilas, "--token-file", nilas.file("tokens", f"secret read-write {MARKUP}\n")) as server:
        visit(page, server)
        for token, message in [("wrong", "does not know this token"), ("sec…", "only ASCII")]:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text(message)
        sign_in(page, server, "secret")
        for fragment in ("", "commit=main", "page=branches", "page=compare", f"table={name}&blame=on"):
            visit(page, server, fragment)
            expect(page.locator("main")).to_contain_text(MARKUP)
            expect(page.locator("img")).to_have_count(1)
        click(page, "Sign out", "button")
        expect(page.locator("body")).not_to_contain_text(MARKUP)
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_sign_in_by_a_provider_and_renewal(page, nilas):
    nilas.load(T, "id\n1\n")
    with (
        Provider() as provider,
        serving_team(nilas, config=f"{GRANTS}oidc: {json.dumps(provider.settings())}") as team,
    ):
        provider.user = ("ada", ["analysts"])
        page.goto(f"{team.server.url}/?code=planted&state=unknown")
        expect(page.get_by_role("alert")).to_contain_text("not started here")
        visit(page, team.server, f"table={T}")
        page.get_by_role("button", name="Sign in with").click()
        expect(cells(page, "Rows")).to_have_text(["1"])
        expect(page.locator("#user")).to_contain_text("ada")
        assert page.url == f"{team.server.url}/#table={T}"

        expire = "(token) => sessionStorage.session = JSON.stringify({...JSON.parse(sessionStorage.session), token})"
        page.evaluate(expire, provider.expired("ada", "analysts"))
        click(page, "History")
        expect(page.locator(".commit")).to_have_count(2)
        assert provider.asked["refresh_token"] == 1
        provider.refresh_tokens.clear()
        page.evaluate(expire, provider.expired("ada", "analysts"))
        click(page, "Branches")
        expect(page.get_by_role("alert")).to_have_text("Your sign-in has ended.")


def test_no_other_site_can_change_the_warehouse_or_frame_the_page(page, server, nilas):
    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(
                f"""<form method=post enctype=text/plain action={server.url}/api/v1/refs>
                <input name='{{"name":"a' value='b"}}'></form><iframe src={server.url}></iframe>""".encode()
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        expect(page.frame_locator("iframe").locator(".brand")).to_have_count(0)
        send = """(url) => fetch(url, {method: "POST", mode: "no-cors", referrerPolicy: "no-referrer", body: '{"name": "a"}'}).catch(() => {})"""
        page.evaluate(send, f"{server.url}/api/v1/refs")
        with page.expect_response("**/refs") as reply:
            page.evaluate("document.forms[0].submit()")
        assert reply.value.status == 403
        site.shutdown()
    assert [ref["name"] for ref in nilas.json("branch")] == ["main"]


@pytest.mark.parametrize(("scheme", "size"), [("light", {"width": 1280, "height": 720}), ("dark", PHONE)])
def test_every_view_is_accessible_and_fits(page, diverged, scheme, size):
    diverged("branch", "dev/c")
    upsert(
        diverged.at("dev/c"),
        f"6,{'long ' * 30},1",
        "-m",
        "A readable message",
        "--meta",
        f"{'key' * 40}=value",
    )
    for n in range(5):
        diverged("branch", f"dev/a-rather-long-name-{n}", "dev/c")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    views = [
        "",
        "commit=dev/c",
        "page=branches",
        "page=compare&to=dev/a",
        "page=compare&to=dev/c",
        "ref=nope",
    ]
    views += [f"table={T}&blame=on&tab={tab}" for tab in ("Rows", "Schema", "Snapshots", "Details")]
    with serving_team(diverged) as team:
        visit(page, team.server)
        assert accessibility_faults(page) == []
        sign_in(page, team.server, token_of("own"))
        assert page.locator(".commit .message").first.bounding_box()["width"] > 130
        for view in views:
            visit(page, team.server, view)
            assert accessibility_faults(page) == [], view
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], view
        page.keyboard.press("Tab")
        expect(page.get_by_role("button", name="Skip to the content")).to_be_in_viewport()
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_be_focused()
        click(page, "History")
        page.locator(".commit").first.click()
        expect(page.get_by_role("heading", name="A readable message")).to_be_in_viewport()
        assert page.locator("dd").last.bounding_box()["width"] > 150
        page.evaluate("document.querySelector('main').append(document.createElement('input'))")
        assert [rule for rule, _ in accessibility_faults(page)] == ["label"]
