"""The dashboard in real Chromium. Every test also fails on a console error or a request."""

import functools
import http.server
import re
import shutil
import threading

import pytest

from tests.bot import histories as at
from tests.bot.histories import ODD_NAME, OTHER_RUNNER
from tests.e2e.project import Project
from tests.integration.programs import installed_chromium

pytestmark = pytest.mark.integration

REPOSITORY = "https://git.example/acme/engine"
# Whether the rate chart has a pixel of each colour, given as "r,g,b".
IS_PAINTED = """colours => {
  const chart = document.querySelector("#rate canvas");
  const copy = new OffscreenCanvas(chart.width, chart.height).getContext("2d");
  copy.drawImage(chart, 0, 0);
  const { data } = copy.getImageData(0, 0, chart.width, chart.height);
  const seen = new Set();
  for (let at = 0; at < data.length; at += 4) seen.add(`${data.slice(at, at + 3)}`);
  return colours.every((colour) => seen.has(colour));
}"""
IS_SHOWN = """([model, runner]) => detail.dataset.status === "shown"
  && title.textContent.startsWith(`${model}-b`) && machine.textContent === runner"""
# All that a reader sees of the view. `span` is the number of commits across the chart.
VIEW = """() => ({
  title: title.textContent + machine.textContent,
  controls: [...filters.elements].map((control) => control.value),
  pressed: [...document.querySelectorAll("[aria-pressed=true]")].map((each) => each.textContent),
  listed: [...document.querySelectorAll("#cases li:not([hidden]) a")].map((a) => a.dataset.key),
  held: charts.getAttribute("aria-valuetext"),
  ...(({ min, max }) => ({ min, span: max - min }))(shown.detail.charts.plots[0].scales.x),
})"""
# The figures, dates and commits that lie on more than one line.
BROKEN_FIGURES = r"""() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    for (const found of node.data.matchAll(/(?<![^\s(])[-+]?[\da-f]*\d[\da-f,.%-]*/g)) {
      const range = new Range();
      range.setStart(node, found.index);
      range.setEnd(node, found.index + found[0].length);
      const lines = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
      if (lines.size > 1) broken.push(found[0]);
    }
  }
  return broken;
}"""
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def api():
    """Imported late, since `make test` collects this file without Playwright."""
    from playwright import sync_api

    return sync_api


@pytest.fixture(scope="module")
def expect(api):
    return api.expect


@pytest.fixture(scope="module")
def browser(api):
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed_chromium())


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("a project"))
    project.git("init", "-q", "-b", "main")
    return project


@pytest.fixture(scope="module")
def history(repository):
    return at.fill_store(repository)


@pytest.fixture(scope="module")
def short(history):
    return [commit[:7] for commit in history.commits]


@pytest.fixture(scope="module")
def site(repository, history):
    outcome = repository.perfgate("dashboard", "--repo-url", REPOSITORY)
    assert outcome.code == 0, outcome.stderr
    return repository.root / "reports/dashboard"


@pytest.fixture
def complaints():
    made = []
    yield made
    assert made == []


@pytest.fixture
def visit(browser, site, complaints):
    contexts = []

    def open_page(root=None, *, address="", ready="#detail[data-status=shown]", **options):
        root = root or site.as_uri()
        contexts.append(browser.new_context(offline=root.startswith("file:"), **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: complaints.append(dialog))
        page.on("request", lambda each: each.url.startswith(root) or complaints.append(each.url))
        page.goto(f"{root}/index.html{address}")
        page.wait_for_selector(ready)
        return page

    yield open_page
    for context in contexts:
        context.close()


def rgb(page, name):
    colour = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
    return list(bytes.fromhex(colour[1:7]))


def contrast(*colours):
    """As WCAG 2 defines it."""

    def luminance(colour):
        shares = (value / 255 for value in colour)
        linear = (x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in shares)
        return sum(weight * x for weight, x in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    dark, light = sorted(map(luminance, colours))
    return (light + 0.05) / (dark + 0.05)


def row(page, model, runner="NVIDIA H200"):
    rows = page.locator("#cases a").filter(has_text=runner)
    return rows.filter(has=page.locator(".name", has_text=re.compile(f"^{re.escape(model)}-b")))


def choose(page, model, runner="NVIDIA H200"):
    row(page, model, runner).click()
    page.wait_for_function(IS_SHOWN, arg=[model, runner])
    return page


def events(page, *kinds):
    """The case's events of these kinds, the oldest first, each with its commit or range."""
    rows = page.locator("#events li").all()[::-1]
    found = [(li.locator("button").first.inner_text()[2:], li.locator(".commit")) for li in rows]
    return [(kind, commit.inner_text()) for kind, commit in found if kind in kinds]


def view(page):
    page.wait_for_selector("#detail[data-status=shown]")
    return page.evaluate(VIEW)


def chart_point(page, share):
    plot = page.locator("#rate .u-over")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    return box["x"] + box["width"] * share, box["y"] + box["height"] / 2


def drag(page, start, end):
    page.mouse.move(*chart_point(page, start))
    page.mouse.down()
    page.mouse.move(*chart_point(page, end), steps=5)
    page.mouse.up()


def swipe(page, *fingers):
    """Each finger goes from one share of the chart's width to another."""
    session = page.context.new_cdp_session(page)
    (left, y), (right, _) = chart_point(page, 0), chart_point(page, 1)
    for step in range(6):
        shares = (start + (end - start) * step / 5 for start, end in fingers)
        points = [{"x": left + (right - left) * share, "y": y} for share in shares]
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.mark.parametrize("width", [360, 1280])
def test_both_themes_are_legible_and_paint_every_mark(visit, width):
    page = visit(viewport={"width": width, "height": 800})
    choose(page, "resnet")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert (sum(rgb(page, "panel")) > 384) == (scheme == "light")
        for name in ("text", "muted", "line", "drop", "rise", "baseline", "environment"):
            for ground in ("panel", "page", "chosen"):
                assert contrast(rgb(page, name), rgb(page, ground)) >= 4.5, (name, ground)
        painted = ("line", "drop", "baseline", "environment")
        colours = [",".join(map(str, rgb(page, name))) for name in painted]
        page.wait_for_function(IS_PAINTED, arg=colours)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_drop_with_one_commit_after_it_is_marked_where_it_landed(visit, short):
    page = visit()
    assert events(choose(page, "late"), "Drop") == [("Drop", short[at.LATE_DROP])]
    between = f"{short[at.DROP - 5]}..{short[at.DROP]}"
    assert events(choose(page, "resnet", OTHER_RUNNER), "Drop") == [("Drop", between)]


def test_a_case_is_wrong_since_its_first_wrong_commit_through_a_refresh(visit, expect, short):
    page = choose(visit(), ODD_NAME)
    expect(row(page, ODD_NAME)).to_contain_text(f"Wrong since {short[at.GOES_WRONG]}")
    assert events(page, "Wrong", "Fixed") == [("Wrong", short[at.GOES_WRONG])]
    assert events(page, "Baseline")[-1] == ("Baseline", short[at.REFRESH])


def test_a_crash_and_the_wrong_results_after_it_are_both_events(visit, short):
    assert events(choose(visit(), "relapse"), "Broken", "Wrong", "Fixed") == [
        ("Broken", short[at.DROP]),
        ("Wrong", f"{short[at.DROP - 1]}..{short[at.DROP + 3]}"),
    ]


def test_the_list_has_counts_and_the_largest_losses_first_with_their_main_commit(
    visit, expect, short
):
    page = visit()
    counts = ["4 wrong", "2 broken", "5 slower", "2 faster", "65 steady", "2 retired"]
    expect(page.locator("#counts button")).to_have_text(counts)
    main_loss = rf"-3[23]\.\d% against the baseline; -(29|30)\.\d% at {short[at.DROP]}"
    expect(row(page, "two-steps")).to_contain_text(re.compile(main_loss))
    page.get_by_role("button", name="5 slower").click()
    losers = ["two-steps", "two-steps", "late", "resnet", "resnet"]
    expect(page.locator("#cases a:visible .name")).to_contain_text(losers)


def test_a_retired_or_crashing_case_shows_its_old_figures_with_their_date(visit, expect, short):
    page = visit()
    for model, state, last_rated in [
        ("retired", "Retired; last run on 2026-07-29", "2026-07-29"),
        ("crashing", f"Broken since {short[at.CRASHES_NOW]}", "2026-09-12"),
    ]:
        figure = row(page, model).locator(".figure")
        expect(figure).to_have_text(re.compile(rf"^was [\d.]+ on {last_rated}$"))
        expect(row(page, model)).to_contain_text(state)
        expect(choose(page, model).locator("#remarks")).to_contain_text(state)


def test_the_address_holds_the_whole_view_and_back_undoes_each_step(visit):
    page = visit()
    steps = [
        lambda: page.get_by_role("searchbox").press_sequentially("res b1"),
        lambda: page.select_option("[name=runner]", "NVIDIA H200"),
        lambda: page.select_option("[name=precision]", "fp32"),
        lambda: page.get_by_role("button", name="5 slower").click(),
        lambda: choose(page, "resnet"),
        lambda: drag(page, 0.5, 0.8),
        lambda: page.mouse.click(*chart_point(page, 0.3)),
        lambda: page.get_by_role("button", name="Last 30").click(),
    ]
    views = [view(page)]
    for step in steps:
        step()
        views.append(view(page))
        assert views[-1] != views[-2]
        assert view(visit(address=f"#{page.url.partition('#')[2]}")) == views[-1]
    for earlier in views[-2::-1]:
        page.go_back()
        page.wait_for_function("() => (location.hash || '#') === address.with({})")
        assert view(page) == earlier


def test_an_old_address_says_which_filter_and_commit_it_cannot_find(visit, expect):
    page = visit(address="#?runner=gone&at=0123456789ab")
    expect(page.locator("[name=runner]")).to_have_value("gone")
    expect(page.locator("#count")).to_have_text("No case matches")
    expect(page.locator("#missing")).to_contain_text("no stored run of commit 0123456789ab")


def test_an_unknown_case_gets_a_message_and_no_figures(visit, expect):
    opened = visit(address="#0123456789ab", ready="#failure:not(:empty)")
    followed = visit()
    followed.evaluate("location.hash = '#%E0%A4%A/3'")
    for page in (opened, followed):
        expect(page.get_by_role("alert")).to_contain_text("no case at that address")
        expect(page.locator("canvas, #events li, #readout *, [aria-current]")).to_have_count(0)
        expect(choose(page, "resnet").locator("#failure")).to_be_empty()


@pytest.mark.parametrize(
    "content", [None, "", 'perfgateData["KEY"] = {"rat', 'perfgateData["KEY"] = {}']
)
def test_data_that_fails_to_load_gets_a_message_and_no_figures(
    visit, expect, site, tmp_path, complaints, content
):
    copy = shutil.copytree(site, tmp_path / "site")
    page = visit(copy.as_uri())
    key = row(page, "resnet").get_attribute("data-key")
    file = copy / f"data/perfgate-{key}.js"
    file.unlink() if content is None else file.write_text(content.replace("KEY", key))

    row(page, "resnet").click()

    expect(page.get_by_role("alert")).to_contain_text("could not be loaded")
    expect(page.locator("#title")).to_have_text("resnet-b1-fp32")
    expect(page.locator("canvas, #events li, #readout *, #remarks li")).to_have_count(0)
    complaints.clear()  # the browser's own, of the file


@pytest.mark.parametrize("has_clipboard", [True, False])
def test_the_bisect_command_stays_on_one_line_and_is_copied(visit, expect, history, has_clipboard):
    page = choose(visit(**PHONE), "resnet")
    if not has_clipboard:  # as over plain HTTP
        page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined })")
    good, bad = (history.commits[place][:12] for place in (at.DROP - 1, at.DROP))
    assert page.locator(".command code").bounding_box()["height"] < 30

    page.get_by_role("button", name="Copy").tap()

    expect(page.locator(".command button")).to_have_text("Copied")
    page.get_by_role("searchbox").press("ControlOrMeta+v")
    expect(page.get_by_role("searchbox")).to_have_value(
        f"perfgate bisect --good {good} --bad {bad} --model resnet-b1-fp32 --target cuda"
    )


def test_fingers_zoom_hold_and_reset_on_a_phone(visit, expect):
    page = choose(visit(**PHONE), "resnet")
    expect(page.locator("#title")).to_be_in_viewport()
    whole = view(page)
    swipe(page, (0.4, 0.1), (0.6, 0.9))
    assert view(page)["span"] == pytest.approx(whole["span"] / 4, rel=0.1)
    swipe(page, (0.2, 0.7))
    zoomed = view(page)
    assert zoomed["span"] == pytest.approx(whole["span"] / 8, rel=0.15)
    page.touchscreen.tap(*chart_point(page, 0.2))
    assert view(page)["held"] != zoomed["held"]

    middle = chart_point(page, 0.6)
    page.touchscreen.tap(*middle)
    page.touchscreen.tap(*middle)

    assert view(page) == whole


@pytest.mark.parametrize("width", [320, 360, 1280])
def test_no_figure_breaks_across_lines(visit, width):
    page = visit(viewport={"width": width, "height": 740})
    for model, runner in [("late", "NVIDIA H200"), ("relapse", OTHER_RUNNER)]:
        assert choose(page, model, runner).evaluate(BROKEN_FIGURES) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_escape_a_double_click_and_the_button_each_reset_a_zoom(visit):
    page = choose(visit(), "resnet")
    whole = view(page)
    for reset in (
        lambda: page.keyboard.press("Escape"),
        lambda: page.mouse.dblclick(*chart_point(page, 0.5)),
        lambda: page.get_by_role("button", name="Reset").click(),
    ):
        drag(page, 0.5, 0.7)
        assert view(page)["span"] == pytest.approx(whole["span"] / 5, rel=0.1)
        reset()
        assert view(page) == whole


def test_the_keyboard_walks_the_commits_by_ancestry_and_meets_those_aside(
    visit, expect, history, short
):
    page = visit()
    page.get_by_role("searchbox").fill("resnet")
    page.select_option("[name=runner]", "NVIDIA H200")
    page.get_by_role("searchbox").press("Enter")
    page.wait_for_function(IS_SHOWN, arg=["resnet", "NVIDIA H200"])
    for _ in range(4):  # past the three range buttons
        page.keyboard.press("Tab")
    chart = page.get_by_role("slider")
    expect(chart).to_be_focused()
    steps = [
        *(("Home", short[0]), ("PageDown", short[at.PIN]), ("PageDown", short[at.CRASH])),
        *(("PageDown", "runs again"), ("PageDown", short[at.UPGRADE]), ("+", short[at.UPGRADE])),
        *(("PageDown", f"{history.release[:7]}.*on another branch"), ("ArrowLeft", short[at.FORK])),
        *(("ArrowRight", commit) for commit in [history.release[:7], *short[at.FORK + 1 : 102]]),
        *(("End", f"{history.orphan[:7]}.*orphaned"), ("PageUp", short[at.DROP])),
    ]
    for key, said in steps:
        page.keyboard.press(key)
        expect(chart).to_have_attribute("aria-valuetext", re.compile(said))
    expect(page.locator("#readout")).to_contain_text(re.compile(r"9\d\d.* to 9\d\d.*-6.0%"))
    page.keyboard.press("Tab")
    link = f"{REPOSITORY}/commit/{history.commits[at.DROP]}"
    expect(page.locator(":focus")).to_have_attribute("href", link)


def test_each_filter_narrows_the_list(visit, expect):
    page = visit()
    filters = [("runner", OTHER_RUNNER, 40), ("precision", "fp16", 2), ("state", "changed", 7)]
    for name, value, count in filters:
        page.select_option(f"[name={name}]", value)
        expect(page.locator("#cases a:visible")).to_have_count(count)
        expect(page.locator("#count")).to_have_text(f"{count} of 80 shown")
        page.select_option(f"[name={name}]", "")


def test_names_stay_text_and_the_arrows_open_every_case(visit, expect):
    page = visit()
    expect(choose(page, "resnet").locator("#events")).to_contain_text(ODD_NAME)
    page.keyboard.press("Home")
    for link in page.locator("#cases a").all():
        expect(page.locator("#title")).to_have_text(link.get_attribute("data-id"))
        expect(page.locator("[data-status=shown] canvas")).to_have_count(2)
        page.keyboard.press("ArrowDown")
    assert page.locator("img").count() == 0


def test_a_change_points_link_holds_its_commit_through_a_reload(visit, short):
    page = visit()
    page.get_by_role("link", name="resnet-b1-fp32 -6.0%", exact=True).click()
    page.reload()
    assert view(page)["held"].startswith(short[at.DROP])


def test_it_works_in_a_subfolder_of_a_web_server_as_on_github_pages(visit, site, tmp_path):
    shutil.copytree(site, tmp_path / "engine")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = choose(visit(f"http://127.0.0.1:{server.server_port}/engine"), "resnet")
            assert len(events(page, "Drop")) == 1
        finally:
            server.shutdown()
