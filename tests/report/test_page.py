"""What a report opens with, while its run goes on and once it has ended."""

import html
import shutil

import numpy as np
import pytest
from browser import needs_browser, visit
from toy_runs import make_run

from swm_ray.engine.publishing import show_progress, write_pages
from swm_ray.engine.resume import is_complete
from swm_ray.report.headline import return_headline
from swm_ray.storage.run_folder import RunFolder

AT_PHONE_WIDTH = """
document.body.style.width = "360px";
for (const folded of document.querySelectorAll("details")) folded.open = true;
const overflow = document.body.scrollWidth - document.body.clientWidth;
return [overflow, document.querySelector(".verdict").offsetTop];
"""


def test_a_run_shows_frames_before_any_stage_has_ended(tmp_path):
    run = RunFolder(make_run(tmp_path / "run", None))
    show_progress(run, run.config(), [np.zeros((8, 8, 3), np.uint8)])
    page = run.report_path.read_text()
    assert "0 of 6 stages are done" in page
    assert 'alt="Frames of one episode"' in page


def test_a_page_of_progress_is_never_taken_for_the_last_one(smoke_run, tmp_path):
    """As after a kill between the last stage and its results."""
    run = RunFolder(shutil.copytree(smoke_run, tmp_path / "run"))
    run.results_path.unlink()
    run.report_path.write_text("Training has not finished")
    assert not is_complete(run, run.config())
    write_pages(run, run.config())
    page = html.unescape(run.report_path.read_text())
    assert (
        page.index("does not clearly beat") < page.index("by random actions") < page.index("<h2>")
    )
    assert "replan/random_success_rate" in run.curves()


@pytest.mark.parametrize(("mean", "warns"), [(2.9, True), (3.1, False)])
def test_an_agent_must_beat_random_play_by_two_standard_errors(mean, warns):
    given = {"return_mean": mean, "return_std": 3, "episodes": 9, "random_return_mean": 1}
    headline = return_headline({f"eval/{name}": value for name, value in given.items()}, "")
    assert (headline.warns, "not clearly" in headline.verdict) == (warns, warns)


@pytest.mark.parametrize(
    ("mean", "said"), [(23450.0, "23,450"), (-999.96, "-1,000"), (0.97, "0.97"), (3e12, "3e+12")]
)
def test_a_return_reads_as_people_write_it(mean, said):
    headline = return_headline({"eval/return_mean": mean, "eval/episodes": 9}, "")
    assert f"return of {said} over" in headline.verdict


@needs_browser
def test_the_page_fits_a_phone(smoke_run, tmp_path):
    (overflow, verdict_at), console = visit(smoke_run / "report.html", AT_PHONE_WIDTH, tmp_path)
    assert (overflow, verdict_at < 200, console) == (0, True, [])
