"""The viewer and the report in a real Chromium."""

import json
import os
import shutil
import threading

import pytest

from driftlab import runtime
from driftlab.tools.viewer import write_report
from tests.support import explore
from tests.support.server import ModelServer
from tests.support.viewer import FORMULA, MARKUP, MODELS, viewing

QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")
VIEWS = ("Overview", "Diagnostics", "Timeline", "Decisions", "Compare", "Episodes")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no `chromium` on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A tab that fails its test on any console error, and on any request that leaves this machine."""
    tab, trouble = browser.new_page(), []
    own = ("http://127.0.0.1:", "file:", "data:")
    tab.on("console", lambda said: said.type in ("error", "warning") and trouble.append(said.text))
    tab.on("pageerror", trouble.append)
    tab.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
    yield tab
    seen = list(trouble)
    tab.close()
    assert seen == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("protocol", ["explore", "serve", "clarify"])
def test_every_view_opens_from_the_menu_and_fits_a_narrow_window(page, sites, protocol):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(sites[protocol])
    assert page.locator("figure > svg").count() > 0
    addresses = set()
    for view in VIEWS:
        page.locator("nav").get_by_text(view).click()
        page.get_by_role("heading", name=view, exact=True).wait_for()
        assert fits(page), view
        addresses.add(page.url)
    assert len(addresses) == len(VIEWS)

    page.locator("tbody a").first.click()
    page.locator(".decision").first.wait_for()
    assert page.locator(".turn.agent").count() > 0
    assert fits(page)


@pytest.mark.parametrize(
    ("protocol", "run"), [("explore", "random"), ("serve", "docs"), ("clarify", "unruly")]
)
def test_two_clicks_lead_from_the_leaderboard_to_a_wrong_decision_on_a_phone(page, sites, protocol, run):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(sites[protocol])
    row = page.locator("table.leaderboard tr", has=page.locator(f".run:text-is('{run}')"))
    score = row.locator("td").first.bounding_box()
    assert score["x"] + score["width"] <= 360
    row.get_by_text("wrong decisions").click()
    page.locator(".decisions a").last.click()
    verdict = page.locator(":target .why li").first
    verdict.wait_for()
    assert 0 <= verdict.bounding_box()["y"] < 700


def test_an_update_keeps_the_menu_the_fold_and_the_scroll(page, logs, tmp_path):
    shutil.copy(logs["explore"], log := tmp_path / "runs.db")
    page.set_viewport_size({"width": 360, "height": 700})
    with viewing(log) as url:
        page.goto(url)
        table = page.get_by_role("region", name="explore leaderboard")
        table.evaluate("e => e.scrollLeft = 120")
        page.locator("figure summary").first.click()
        page.select_option("select[name=branch]", "static_iid")
        page.locator("select[name=branch]").focus()
        page.get_by_text("those of the branch static_iid").wait_for()
        runtime.run(explore.pumps(tmp_path), log, agent="random", name="newcomer", episodes=1, branch="all")
        table.get_by_text("newcomer").wait_for()
        assert page.locator("select:focus").input_value() == "static_iid"
        assert table.evaluate("e => e.scrollLeft") == 120
        assert page.locator("figure details[open]").count() == 1
        page.goto("about:blank")


def test_the_keyboard_alone_filters_the_leaderboard_and_opens_a_run(page, sites):
    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return page.keyboard
        pytest.fail(f"Tab never reaches {selector}")

    page.goto(sites["explore"])
    tab_to("select[name=branch]").type("static")
    page.get_by_text("those of the branch static_iid").wait_for()
    assert page.url == f"{sites['explore']}?branch=static_iid"
    tab_to("tbody a").press("Enter")
    page.wait_for_url(f"{sites['explore']}episodes?run=oracle&branch=static_iid")


def test_the_page_and_its_charts_follow_the_colour_scheme(page, sites):
    def brightness(selector, name):
        script = f"e => getComputedStyle(e).{name}.match(/\\d+/g).reduce((sum, n) => sum + +n, 0)"
        return page.locator(selector).first.evaluate(script) / 765

    page.goto(sites["explore"])
    assert brightness("body", "backgroundColor") > 0.9 > 0.5 > brightness("figure text", "fill")
    page.emulate_media(color_scheme="dark")
    assert brightness("body", "backgroundColor") < 0.1 < 0.5 < brightness("figure text", "fill")


def test_markup_in_a_reply_or_a_name_stays_text_up_to_the_exact_request(page, sites):
    page.goto(sites["clarify"])
    assert MARKUP in page.locator("table.leaderboard").inner_text()
    page.locator("table.leaderboard").get_by_text("unruly").click()
    page.locator("tbody a").first.click()
    page.get_by_text("Hidden truth").wait_for()
    assert FORMULA in page.locator(".turn.agent").first.inner_text()
    page.get_by_text("Exact request").nth(1).click()
    page.get_by_text("Its longer texts").wait_for()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    copied = json.loads(page.evaluate("navigator.clipboard.readText()"))
    assert FORMULA in [message["content"] for message in copied["messages"]]
    assert (page.locator("main script, main img").count(), page.title()) == (0, "Request · driftlab")


def test_the_report_stands_alone_and_keeps_markup_as_text(page, logs, tmp_path):
    write_report(list(logs.values()), tmp_path / "report.html", samples=1)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("table.leaderboard").count() == 3
    assert page.locator("body").evaluate("e => getComputedStyle(e).marginTop") == "0px"  # its style applies
    assert page.locator("script, img, a:not([href^='#'])").count() == 0
    sample = page.locator("details.sample", has_text="unruly")
    sample.locator("summary").first.click()
    assert FORMULA in sample.inner_text()


def test_a_row_opens_into_its_seeds_and_a_heading_sorts(page, grid):
    from playwright.sync_api import expect

    with viewing(grid) as url:
        page.goto(url)
        rows = page.locator(".leaderboard tbody tr:visible")
        assert rows.count() == 3
        page.get_by_text("3 seeds").first.click()
        assert rows.count() == 6
        for order in (MODELS, MODELS[::-1]):
            page.get_by_role("link", name="cost").click()
            expect(page.locator(".leaderboard .run")).to_have_text(order)
        page.goto("about:blank")


def test_a_printed_report_keeps_its_last_column(page, logs, tmp_path):
    write_report([logs["explore"]], tmp_path / "report.html", samples=0)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins
    page.goto((tmp_path / "report.html").as_uri())
    assert fits(page) and page.locator(".leaderboard th", has_text="cost").is_visible()


def test_an_open_page_follows_a_log_from_empty_through_running_to_finished(page, tmp_path):
    (log := tmp_path / "runs.db").touch()
    held = threading.Event()
    with ModelServer(lambda seen: held.wait() and explore.play(seen)) as server, viewing(log) as url:
        page.goto(url)
        page.get_by_text("No runs yet").wait_for()
        options = {"model": server.profile(tmp_path), "episodes": 1}
        playing = threading.Thread(target=runtime.run, args=(explore.pumps(tmp_path), log), kwargs=options)
        playing.start()
        try:
            page.locator(".badge.running").wait_for()
            assert page.get_by_role("status").inner_text() == "Following a running log"
            page.locator("tbody a").first.focus()
        finally:
            held.set()
            playing.join()
        page.locator(".badge.running").wait_for(state="detached")
        assert "1 of 1" in page.locator("table.leaderboard").inner_text()
        assert page.locator("tbody a:focus").count() == 1
        page.goto("about:blank")
