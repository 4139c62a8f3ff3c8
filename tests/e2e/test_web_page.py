"""The web page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import needs
from support.server import Server

MARKUP = "<img src=x onerror=document.title='hit'>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        needs.missing("Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails on a script error, and on any request to another host."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url),
        )
        yield page
    assert faults == []


def test_history_tables_and_diff(page, server, nilas):
    nilas.load("shop.orders", "id,item\n9007199254740993,tea\n", "-m", "First orders")
    nilas("tag", "v1")
    nilas("branch", "etl")
    nilas.at("etl").load("shop.orders", "id,item\n2,jam\n", "-m", "More orders")
    nilas.load("shop.people", "id\n1\n", "-m", "People")
    nilas("merge", "etl", "-m", "Merge etl")
    nilas.at("etl")("table", "alter", "shop.orders", "--add", "price:double", "-m", "Add prices")

    page.goto(server.url)
    commits = page.locator("#commits .commit")
    expect(commits).to_have_count(6)
    lanes = {
        row.locator(".message").inner_text(): int(row.locator("circle").get_attribute("cx"))
        for row in commits.all()
    }
    assert lanes["Merge etl"] == lanes["People"] == lanes["First orders"] < lanes["More orders"]
    expect(commits.filter(has_text="First orders").locator(".badge")).to_have_text("v1")
    commits.filter(has_text="More orders").click()
    expect(page.locator("#changes")).to_contain_text("1 → 2 rows")

    page.locator("#side").get_by_text("shop.orders").click()
    expect(page.locator("#rows td")).to_have_text(["9007199254740993", "tea", "2", "jam"])
    expect(page.locator("#schema code")).to_have_text(["long", "string"])
    expect(page.locator("#snapshots tbody tr")).to_have_count(2)
    page.locator("#snapshots a").last.click()
    expect(page.locator("#rows td")).to_have_count(2)
    page.get_by_label("Go to a ref").fill("etl~0")
    page.keyboard.press("Enter")
    expect(page.locator("#schema code")).to_have_text(["long", "string", "double"])

    page.get_by_role("link", name="Compare").click()
    page.locator("main [name=from]").fill("v1")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#changes .change")).to_have_count(1)
    expect(page.locator("#changes")).to_contain_text("added column price: double")
    page.goto(f"{server.url}/#ref=nope")
    expect(page.get_by_role("alert")).to_contain_text("nope")


def test_sign_in_and_markup_stays_text(page, nilas):
    nilas.load(f'db."{MARKUP}"', f"{MARKUP}\n{MARKUP}\n", "-m", MARKUP)
    with Server(nilas, "--token-file", nilas.file("tokens", "secret read-only\n")) as server:
        page.goto(server.url)
        page.get_by_label("Token").fill("secret")
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(".detail h3")).to_have_text(MARKUP)
        page.locator("#changes a").click()
        expect(page.locator("#rows th, #rows td")).to_have_text([MARKUP, MARKUP])
        expect(page.locator(".layout img")).to_have_count(0)
