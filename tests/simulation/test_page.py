"""The simulation's page, in a browser."""

import pytest

from reprieve.simulation import simulate
from reprieve.simulation.report.page import page_of
from tests.browser import browser, page_at  # noqa: F401
from tests.simulation.tables import files
from tests.simulation.test_paper import RECLAIM, TWO_TEAMS


def saved(report, folder):
    (folder / "page.html").write_text("".join(page_of(report)), encoding="utf-8")
    return folder / "page.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    given = files(tmp_path_factory.mktemp("jobs"), TWO_TEAMS, *RECLAIM)
    return simulate(*given, patience=True, checkpoint="140m", seeds=3)


@pytest.mark.parametrize("width", [1280, 400])
def test_it_opens_with_its_conclusion(report, tmp_path, page_at, width):  # noqa: F811
    page = page_at(saved(report, tmp_path), width=width)
    assert "fewest with patience comes first on lost work" in page.inner_text("h1")
    assert "the seeds changed nothing" in page.inner_text("h1")
    assert "save every 2h20m and restart at no cost" in page.inner_text("#assumed")
    assert "The greedy is Kueue" in page.inner_text("#conclusion")
    assert "Worse off: owner (mean delay 0s" in page.inner_text("#conclusion")
    box, table = (page.locator(each).first.bounding_box() for each in ("#conclusion", "table"))
    assert box["y"] + box["height"] < min(table["y"], page.viewport_size["height"])
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_one_seed_is_no_conclusion(tmp_path, page_at):  # noqa: F811
    page = page_at(saved(simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), checkpoint="none"), tmp_path))
    assert "on one seed only" in page.inner_text("h1")
    assert "One seed shows nothing" in page.inner_text("#conclusion")
    assert page.locator("polygon").count() == 0


def test_the_curves_show_every_seed(report, tmp_path, page_at):  # noqa: F811
    """The greedy's last seed is made to evict four times as much: 4, 4 and 16."""
    runs = list(report.runs)
    timeline = [each.model_copy(update={"evictions": 4 * each.evictions}) for each in runs[2].timeline]
    runs[2] = runs[2].model_copy(update={"timeline": timeline})
    page = page_at(saved(report.model_copy(update={"runs": runs}), tmp_path))
    plot = page.get_by_role("img", name="Evictions so far")
    line, band = (
        plot.locator(f"{tag}.s0").evaluate("each => each.getBBox().height") for tag in ("polyline", "polygon")
    )
    assert line / band == pytest.approx(8 / 16, abs=0.01)
    assert "the mean of 3 seeds" in page.inner_text(".legend")


def test_the_charts_labels_keep_their_size_on_a_phone(report, tmp_path, page_at):  # noqa: F811
    page = page_at(saved(report, tmp_path), width=390)
    boxes = page.locator("svg text").evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")
    assert min(each["height"] for each in boxes) >= 13
    assert all(10 < each["left"] < each["right"] < 380 for each in boxes)
