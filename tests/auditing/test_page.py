"""The audit's page, in a browser."""

import pytest

from reprieve.auditing import audit, narration
from reprieve.auditing.page import page_of
from tests import builders as b
from tests.browser import browser, page_at  # noqa: F401
from tests.kueue.auditing.histories import NASTY, SMALL, History, bystanding, crowded, hostile, save
from tests.shared import ROOT


@pytest.fixture(scope="module")
def example():
    return audit(ROOT / "examples/audit", by="queue", price=2)


@pytest.fixture
def opened(page_at, tmp_path):  # noqa: F811
    def open_report(report, **options):
        (tmp_path / "audit.html").write_text("".join(page_of(report)), encoding="utf-8")
        return page_at(tmp_path / "audit.html", **options)

    return open_report


def column(page, title):
    return page.locator(f'#list td[data-title="{title}"]').all_text_contents()


def view(page):
    controls = [page.input_value(each) for each in ("#search", "#verdict", "#replay", "#sort")]
    return controls, column(page, "#"), page.is_visible("#detail"), page.is_visible("#evidence")


def test_the_view_is_in_the_address_and_back_keeps_it_in_step(opened, example):
    page = opened(example)
    steps = [
        lambda: page.select_option("#verdict", "excess"),
        lambda: page.locator("#search").press_sequentially("Speech"),
        lambda: page.get_by_role("button", name="Evicted").click(),
        lambda: page.locator("#findings button").first.click(),
        lambda: page.locator("#list tbody tr").first.click(),
    ]
    views = []
    for step in steps:
        views.append(view(page))
        step()
        assert view(page) != views[-1]
    last = view(page)
    page.reload()
    assert view(page) == last
    for earlier in reversed(views):
        page.go_back()
        assert view(page) == earlier


def test_a_link_to_a_decision_opens_it_beside_the_smaller_plan(opened, example):
    decision = next(each for each in example.decisions if each.verdict == "excess" and each.sufficient)
    theirs, ours = (
        opened(example, fragment=f"#decision-{decision.id}").locator("#detail .card").all_text_contents()
    )
    assert all(name in theirs for name in decision.victims)
    assert all(each.name in ours for each in decision.alternative.evictions)


def test_the_filter_matches_one_name_exactly_and_finds_deactivations(opened, tmp_path):
    running = [b.running(f"team/job-{n}", 1, minutes=n) for n in (1, 10, 11)]
    history = History(b.flavor(), b.queue("team", 3), running, b.pending("team/new", 1))
    for name in ("team/job-1", "team/job-10"):
        history.preempt("team/new", name).wait(60)
    page = opened(history.mark("team/job-11", ("Evicted", True, "Deactivated", "")).audited(tmp_path))
    for text, victims, others in [
        ("job-1", ["team/job-1"], 0),
        ('"job-"', [], 0),
        ("job-1*", ["team/job-1", "team/job-10"], 1),
        ("team/job-11", [], 1),
        ("j*-*0", ["team/job-10"], 0),
        ("t*/*-1", ["team/job-1"], 0),
        ("ob*10", ["team/job-10"], 0),
        ("job-1*1", [], 1),
        ("job.*", [], 0),
    ]:
        page.fill("#search", text)
        assert (column(page, "Victims"), page.locator("#others tbody tr:visible").count()) == (
            victims,
            others,
        )


def test_the_list_names_victims_and_puts_the_worst_first(opened, example):
    page = opened(example)
    assert example.decisions[0].victims[0] in column(page, "Victims")[0]
    page.select_option("#sort", label="Worst first: most needless")
    needless = sorted((each.needless for each in example.decisions), reverse=True)
    assert column(page, "Needless") == [str(each) for each in needless[:25]]


def test_the_timeline_counts_only_the_needless_as_such(opened, example):
    page = opened(example)
    counts = {
        kind: sum(
            int(each.get_attribute("data-count")) for each in page.locator(f"#timeline rect{kind}").all()
        )
        for kind in ("", ".needless")
    }
    in_excess = sum(len(each.evictions) for each in example.decisions if each.verdict == "excess")
    assert counts[".needless"] == example.totals.losses.needless_evictions < in_excess
    assert counts[""] == example.totals.evictions


def test_an_unknown_loss_is_not_shown_as_zero(opened, tmp_path):
    history = crowded().preempt("team/new", *SMALL).release(*SMALL)
    page = opened(audit(save(tmp_path / "dump.json", history.objects.values()), by="queue"))
    assert column(page, "Lost GPU-hours") == ["unknown"]
    assert all("unknown" in page.inner_text(each) for each in ("#flows", "#groups"))
    assert "0 GPU-hours" not in page.inner_text("main")


def test_a_smaller_plan_beside_an_optimal_decision_has_its_reason(opened, tmp_path):
    queue = b.queue("team", {"a": {b.GPU: 2}, "b": {b.GPU: 2}})
    history = History(
        b.flavor("a"), b.flavor("b"), queue, b.running("team/old", 2, on="b"), b.pending("team/new", 2)
    )
    page = opened(history.preempt("team/new", "team/old").audited(tmp_path), fragment="#decision-1")
    assert (column(page, "Verdict"), column(page, "Needless")) == (["optimal"], ["0"])
    assert "a flavor that the scheduler skipped" in page.locator("#detail .card").last.inner_text()


def test_a_rule_comes_with_its_key(opened, tmp_path):
    history = crowded(b.running("team/safe", 0, priority=900), asks=1).preempt(
        "team/new", SMALL[0], "team/safe"
    )
    page = opened(history.audited(tmp_path), fragment="#decision-1")
    assert all("Rule K1 says: Each victim" in page.text_content(each) for each in ("#detail", "#rules"))


def test_a_narrow_window_needs_no_scrolling_sideways(opened, example):
    page = opened(example, width=360)
    page.locator("#list tbody tr").first.click()
    boxes = page.locator("html, #detail, #detail .scroll, #decisions .scroll, #groups .scroll")
    assert set(boxes.evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)")) == {0}
    assert min(each.bounding_box()["height"] for each in page.locator(".ticks span:visible").all()) >= 13
    assert page.locator("#timeline").bounding_box()["height"] >= 100


def test_the_keyboard_keeps_its_place(opened, example):
    page = opened(example)
    page.focus("#open-3")
    page.keyboard.press("Enter")
    assert page.locator("#detail :focus").inner_text() == "Close"
    page.keyboard.press("Escape")
    page.wait_for_url(lambda address: "#" not in address)
    assert page.locator(":focus").get_attribute("id") == "open-3"


def test_names_stay_text(opened, tmp_path):
    page = opened(hostile().audited(tmp_path, by="queue"))
    page.click("#list tbody tr:last-child")
    assert all(NASTY in page.text_content(each) for each in ("#detail", "#findings", "#others"))
    assert "</script><img src=x>" in page.text_content("#detail")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


@pytest.mark.parametrize(
    ("kind", "name"), [("queue", "third"), ("workload", "small-0-job"), ("workload", "third/large")]
)
def test_a_link_to_a_party_opens_on_the_figures_of_its_own_audit(opened, tmp_path, kind, name):
    own = bystanding().audited(tmp_path, **{kind: name})
    page = opened(bystanding().audited(tmp_path, by="queue"), fragment=f"#q={name}")
    figures = [each.split(" ", 1)[1] for each in narration.headline(own)]
    assert [each.split(" ", 1)[1] for each in page.locator("h1 div").all_inner_texts()] == figures
    assert column(page, "#") == [str(each.id) for each in own.decisions]
    assert page.locator("#pairs tbody tr").count() == len(own.flows)
    assert not any(map(page.is_visible, ("#groups", "#timeline", ".heat", ".big >> nth=0")))
    page.get_by_role("link", name="Show the whole report").click()
    page.wait_for_selector("#groups")
    assert page.inner_text("h1").startswith("2 decisions made 4 evictions")


def test_a_groups_row_links_to_its_own_figures_where_a_queue_has_its_name(opened, tmp_path):
    history = bystanding()
    for _, _, manifest in history.writes:
        manifest["metadata"]["labels"] = {"project": "peer"}
    page = opened(history.audited(tmp_path, by="label=project"))
    page.locator("#groups a").first.click()
    page.wait_for_selector("h1 >> text=peer suffered 4 evictions")
    page.locator("#pairs a", has_text="peer").click()
    page.wait_for_selector("h1 >> text=peer suffered 2 evictions")


def many_teams(tmp_path, names, **options):
    """One decision takes a job from each of these queues."""
    victims = [f"{name}/job" for name in names]
    objects = [*(b.queue(name, 0) for name in names), *(b.running(each, 1) for each in victims)]
    history = History(b.flavor(), b.queue("team", len(names)), *objects, b.pending("team/new", len(names)))
    return history.preempt("team/new", *victims).audited(tmp_path, **options)


def test_a_partys_page_counts_no_other_teams_victims(opened, tmp_path):
    page = opened(many_teams(tmp_path, ["red", "blue"], queue="red", by="queue"))
    assert [each.get_attribute("data-count") for each in page.locator("#timeline rect").all()] == ["1"]
    assert "blue" not in page.inner_text("#flows") + page.inner_text("#groups")
    assert "would have spared" not in page.inner_text("main")
    assert column(page, "Its part") == ["1 evicted"]


@pytest.mark.parametrize("names", [[f"q{n}" for n in range(14)], ["a" * 63, "b" * 63]])
def test_who_evicts_whom_shows_every_team_in_a_narrow_window(opened, tmp_path, names):
    page = opened(many_teams(tmp_path, names, by="queue"), width=390)
    assert set(page.locator("#flows a:visible").all_inner_texts()) == {"team", *names}
    boxes = page.locator("html, .scroll")
    assert set(boxes.evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)")) == {0}


@pytest.mark.parametrize("is_linked", [False, True])
def test_back_does_not_reopen_a_closed_decision(opened, example, is_linked):
    page = opened(example)
    page.select_option("#verdict", "optimal")
    if is_linked:
        page.goto(f"{page.url}&decision=1")
    else:
        page.locator("#list tbody tr").first.click()
    page.get_by_role("button", name="Close").click()
    page.wait_for_url(lambda address: "decision" not in address)
    page.wait_for_function("isBack => navigation.canGoForward == isBack", arg=not is_linked)
    page.go_back()
    assert not page.is_visible("#detail")
    assert page.input_value("#verdict") == ("optimal" if is_linked else "")


def test_one_control_clears_the_filters(opened, example):
    page = opened(example, fragment="#q=robotix&verdict=excess&replay=reproduced&finding=1")
    assert "Check its spelling" in page.inner_text("#shown")
    page.get_by_role("button", name="Clear filters").click()
    assert (view(page), "#" in page.url, page.is_visible("#clear")) == (view(opened(example)), False, False)


CONTRASTS = """nodes => nodes.map(node => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true}), layers = [];
  for (let at = node; at; at = at.parentElement) layers.unshift(getComputedStyle(at).backgroundColor);
  const light = colours => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ratio = light(layers) / light([getComputedStyle(node).color]);
  return Math.max(ratio, 1 / ratio);
})"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_darkest_cells_and_the_verdicts_have_the_contrast_that_wcag_asks_for(opened, example, scheme):
    page = opened(example)
    page.emulate_media(color_scheme=scheme)
    assert min(page.locator("#flows td, #flows td *, .verdict, .big").evaluate_all(CONTRASTS)) >= 4.5
