"""`assess`, on histories that are made so that the right answer is known."""

import json
import subprocess

import pytest
import yaml

import reprieve
from reprieve.simulation.assessing import words
from reprieve.simulation.assessing.page import page_of
from tests import builders as b
from tests.browser import browser, page_at  # noqa: F401
from tests.programs import REPRIEVE
from tests.simulation.tables import HEADER, HOUR, files, manifests, racks
from tests.simulation.test_paper import TWO_TEAMS

DAY = 24 * HOUR


def daily(*jobs, days=10):
    """Repeat these jobs every day. They come a little later each day, so that no two days are the same."""
    return [
        (f"{name}-{day}", queue, day * DAY + second + 60 * day * bool(second), *rest)
        for day in range(days)
        for name, queue, second, *rest in jobs
    ]


def reclaims(borrowed_for):
    """Each day guest fills all 8 GPUs, and after 45 minutes owner wants its 4."""
    small = ((f"small{n}", "guest", 1, borrowed_for, 1, 0) for n in range(4))
    return daily(("big", "guest", 0, borrowed_for, 4, 0), *small, ("claim", "owner", 2700, "1h", 4, 0))


def assessed(folder, jobs, objects=TWO_TEAMS, header=HEADER, **options):
    return reprieve.assess(*files(folder, objects, *jobs, header=header), **options)


def said(report):
    return " ".join(each for section in words.sections(report) for each in section.sentences)


@pytest.fixture(scope="module")
def worth_it(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    return folder, assessed(folder, reclaims("10h"), price=2, quotas=True)


def test_it_recommends_the_least_harm_that_keeps_the_wait(worth_it):
    _, report = worth_it
    assert (report.verdict, report.today.evictions, report.settings) == ("worth-it", 20, [])
    assert report.today.cost == 2 * report.today.lost_gpu_hours > 0
    policies = [each for each in report.options if each.kind == "policy"]
    allowed = [each for each in policies if each.earlier.wait_s <= 600]
    assert "never preempt" in {each.name for each in policies} - {each.name for each in allowed}
    assert report.recommended.name == min(allowed, key=lambda each: each.earlier.harm).name


def test_the_policy_as_printed_gives_the_figures_in_a_simulation(worth_it):
    folder, report = worth_it
    printed = next(each for each in report.recommended.commands if "<<" in each)
    policy = yaml.safe_load(printed.partition("\n")[2].removesuffix("EOF"))
    assert [policy] == report.recommended.objects
    given = folder / "jobs.csv", folder / "queues.json", manifests(folder / "policy.json", [policy])
    kueue, ours = reprieve.simulate(*given, from_day=5).runs
    changes = report.recommended.changes
    assert (changes["evictions"].base, changes["evictions"].value) == (kueue.evictions, ours.evictions)
    assert changes["lost_gpu_hours"].value == pytest.approx(ours.lost_gpu_hours)


def test_where_a_short_wait_frees_the_room_kueues_own_setting_does_as_well(tmp_path):
    report = assessed(tmp_path, reclaims("55m"), max_wait="15m")
    assert (report.verdict, report.settings[0].name) == ("settings", "reclaimWithinCohort: Never")
    assert report.recommended.changes["evictions"].value == 0
    assert '"reclaimWithinCohort":"Never"' in report.settings[0].commands[0]
    assert [each.name for each in report.settings[0].payers] == ["owner"]


def test_never_preempting_keeps_the_operators_policy_and_names_who_pays(tmp_path):
    small = ((f"small{n}", "a", 1, "10h", 1, 0) for n in range(4))
    jobs = daily(("big", "a", 0, "10h", 4, 0), *small, ("urgent", "a", 2700, "1h", 4, 9))
    report = assessed(
        tmp_path, jobs, [b.flavor(), b.queue("a", 8, None), b.policy("house", {"minRuntime": "1m"})]
    )
    [policy] = report.recommended.objects
    assert (report.recommended.name, policy["metadata"]["name"]) == ("never preempt", "house")
    assert policy["spec"] == {"protections": [{"minRuntime": "1m"}, {"doNotEvict": {}}]}
    assert [(each.name, each.mean_delay_s.clear) for each in report.recommended.payers] == [("9", True)]
    assert "The wait of the top priority at p95 goes from 0s to 9h" in said(report)


def test_long_patience_spares_the_few_costly_victims_and_says_how_long_a_job_then_waits(tmp_path):
    """Each day one claim meets a victim that has run for 11 hours and ends in 10. Many meet a new one."""
    rare = ("long", "guest", 0, "21h", 8, 0), ("rare", "owner", 11 * HOUR, "1m", 4, 0)
    cheap = [(f"new{n}", "other", n * 2700, "30m", 2, 0) for n in range(1, 31)]
    claims = [(f"claim{n}", "third", n * 2700 + 30, "1m", 1, 0) for n in range(1, 31)]
    apart = [b.queue("other", 1, "apart"), b.queue("third", 1, "apart")]
    jobs = daily(*rare, *cheap, *claims)
    report = assessed(tmp_path, jobs, [*TWO_TEAMS, *apart], checkpoint=None, max_wait="15m")
    later = {each.name: each.later for each in report.options}[report.recommended.name]
    assert report.recommended.objects[0]["spec"]["patience"]["maxHold"] == "24h"
    assert later.lost_gpu_hours < report.today.lost_gpu_hours / 2
    assert later.wait_s < 900 and later.longest_wait_s == pytest.approx(10 * HOUR, rel=0.02)
    assert "The longest wait of a job within quota goes from 0s to 9h" in said(report)


def test_a_choice_that_breaks_the_limit_later_gives_way(tmp_path):
    jobs = [*reclaims("53m")[:30], *reclaims("10h")[30:]]
    report = assessed(tmp_path, jobs, max_wait="9m")
    assert next(each for each in report.options if each.name == report.recommended.name).whole_wait_s <= 540
    assert "broke that limit later" in said(report)


def busy_on(days):
    """Return 30 days with one job each, and with a reclaim on some of them."""
    quiet = daily(("quiet", "owner", 20 * HOUR, "1h", 1, 0), days=30)
    return [
        *quiet,
        *(
            (name, queue, at + days[0] * DAY, *rest)
            for name, queue, at, *rest in reclaims("10h")[: 6 * len(days)]
        ),
    ]


def test_after_a_quiet_half_it_chooses_on_the_first_half_of_the_harm(tmp_path):
    report = assessed(tmp_path, busy_on(range(20, 30)))
    assert (report.verdict, round(report.earlier_s / DAY)) == ("worth-it", 24)
    assert report.recommended.changes["evictions"].value < report.today.evictions


def test_harm_that_has_ended_is_not_blamed_on_the_policies(tmp_path):
    report = assessed(tmp_path, busy_on(range(10)))
    assert report.verdict == "not-worth-it" and "no harm in the later part" in report.headline


def test_one_late_spell_of_harm_is_too_little_history(tmp_path):
    small = [(f"small{n}", "guest", 29 * DAY, "10h", 1, 0) for n in range(32)]
    jobs = [*busy_on(range(1))[:30], *small, ("claim", "owner", 29 * DAY + 2700, "1h", 16, 0)]
    report = assessed(tmp_path, jobs, [b.flavor(), b.queue("owner", 16), b.queue("guest", 16)])
    assert report.verdict == "too-little-history" and "one spell" in report.headline


@pytest.mark.parametrize(
    ("jobs", "verdict", "why"),
    [
        (
            daily(("one", "guest", 0, "2h", 4, 0), ("two", "owner", 60, "2h", 4, 0)),
            "not-worth-it",
            "0 evictions",
        ),
        (
            [(*each[:2], each[2] // 1500, *each[3:]) for each in reclaims("10h")],
            "too-little-history",
            "within 6m",
        ),
        (reclaims("10h")[:1], "too-little-history", "within 0s"),
        (reclaims("10h")[:12], "too-little-history", "only 8 evictions"),
    ],
)
def test_it_can_recommend_no_install(tmp_path, jobs, verdict, why):
    report = assessed(tmp_path, jobs, quotas=True)
    assert (report.verdict, report.recommended, report.settings) == (verdict, None, [])
    assert why in report.headline and report.headline.endswith("We recommend no install.")
    assert "kubectl" not in "".join(page_of(report))


def test_guessed_durations_give_no_confident_figure(tmp_path):
    running = [b.running(f"guest/w{n}", 1, minutes=300 * n) for n in range(8)]
    report = reprieve.assess(manifests(tmp_path / "dump.json", [*TWO_TEAMS, *running]))
    assert report.verdict == "too-little-history"
    assert "durations are guesses" in report.headline and "rough guess" in said(report)


def test_periods_that_are_all_alike_give_no_interval(tmp_path):
    jobs = [
        (name, queue, second - 60 * (second // DAY) * bool(second % DAY), *rest)
        for name, queue, second, *rest in reclaims("10h")
    ]
    report = assessed(tmp_path, jobs)
    assert report.headline.startswith("Probably worth it") and "95% confidence" not in said(report)


def test_it_counts_the_jobs_that_a_rescue_would_start_and_tries_one(tmp_path):
    """The newest jobs lie in both racks, so Kueue frees neither for a gang."""
    tenants = [(f"t{n}", "guest", n, "10h" if n % 2 else "10m", 4, 0, 1, "hostname") for n in range(4)]
    jobs = daily(*tenants, ("gang", "guest", HOUR, "1h", 8, 0, 1, "hostname"))
    cluster = [*racks("a1", "b1"), b.queue("guest", 16)]
    report = assessed(tmp_path, jobs, cluster, f"{HEADER},pods,required_level")
    assert report.today.stuck_jobs == 5
    assert report.today.stuck_s == pytest.approx(5 * 9 * HOUR, rel=0.01)
    assert report.recommended.objects[0]["spec"]["rescue"] == "Move"


def test_what_one_team_borrows_another_lends(worth_it):
    guest, owner = worth_it[1].chargeback
    assert (owner.used, owner.borrowed, owner.lost, guest.lent) == (40, 0, 0, 0)
    assert guest.borrowed == pytest.approx(owner.lent) == pytest.approx(10 * 4 * 9, rel=0.01)
    assert guest.used == pytest.approx(800 + guest.lost)


def test_quotas_follow_the_use_and_keep_the_total(tmp_path):
    busy = daily(*((f"j{n}", "guest", n, "20h", 1, 0) for n in range(7)), ("rare", "owner", HOUR, "1h", 1, 0))
    capped = b.queue("guest", {"a": {b.GPU: (4, 0)}})
    report = assessed(tmp_path, busy, [b.flavor(), capped, b.queue("owner", 4)], quotas=True)
    assert {each.queue: each.nominal_quota for each in report.quotas.changes} == {"guest": "7", "owner": "1"}
    assert report.quotas.is_better and report.quotas.unproven_after == 0
    overlay = manifests(tmp_path / "overlay.json", report.quotas.objects)
    given = tmp_path / "jobs.csv", tmp_path / "queues.json"
    before, after = reprieve.simulate(*given, policies=["greedy"], overlay=overlay).runs
    assert after.mean_delay_s == 0 < before.mean_delay_s


@pytest.mark.parametrize(
    "given", [{"max_wait": "soon"}, {"max_wait": "9000h"}, {"price": -1}, {"objectives": ["best"]}]
)
def test_a_bad_option_is_refused_before_any_replay(given):
    with pytest.raises(reprieve.InputError, match=r"expected|best"):
        reprieve.assess("nothing.csv", **given)


def test_the_command_gives_the_librarys_answer(worth_it):
    folder, report = worth_it
    line = [
        "assess",
        folder / "jobs.csv",
        folder / "queues.json",
        "--price=2",
        "--quotas",
        "-j2",
        "-o",
        "json",
    ]
    done = subprocess.run([*REPRIEVE, *line], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == report.model_dump(mode="json")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_says_the_same_and_plots_harm_against_wait(worth_it, page_at, width):  # noqa: F811
    folder, report = worth_it
    (folder / "page.html").write_text("".join(page_of(report.model_copy(update={"source": "<b>x"}))), "utf-8")
    page = page_at(folder / "page.html", width=width)
    assert report.recommended.name in page.inner_text("h1")
    assert "<b>x" in page.inner_text("main") and report.assumes in page.inner_text("#assumes")
    assert "kind: PreemptionPolicy" in page.locator("pre").first.inner_text()
    chosen, kueue, never, limit = (
        page.locator(f".plot {each}").bounding_box()
        for each in (".chosen", ".kueue", '[title="never preempt"]', ".over")
    )
    assert kueue["y"] < chosen["y"] < never["y"]
    assert chosen["x"] < limit["x"] < never["x"]
    boxes = [each.bounding_box() for each in page.locator(".plot .mark").all()]
    assert len({(round(each["x"]), round(each["y"])) for each in boxes}) == len(boxes)
    pair = [each.bounding_box() for each in page.locator(".plot .row:has(.mark + .mark) .mark").all()[:2]]
    assert abs(pair[0]["x"] - pair[1]["x"]) == pytest.approx(pair[0]["width"], abs=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
