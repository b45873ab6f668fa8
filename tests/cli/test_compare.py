import base64
import csv
import html
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from toy_runs import make_run, make_sweep, make_table

from swm_ray import InputError
from swm_ray.compare.output import write_comparison

AWKWARD = "=1+$x_{&#%}$<i>\\input"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Runs with curves, and a table whose names mean something in every format."""
    folder = tmp_path_factory.mktemp("compare")
    for seed in (0, 1):
        points = [(1, 0.2), (2, 0.4 + seed / 10)]
        replans = {f"replan/{name}": points for name in ("success_rate", "seconds", "token_ops")}
        curves = {"plan": replans, "dynamics": {"held_out_rollout_error": points}}
        make_run(folder / "runs" / str(seed), points[-1][1], seed=seed, curves=curves)
    rows = [(AWKWARD, "wall", 0, 0.9), ("_b", "wall", 0, -0.1), ("_b", "wall", 1, "")]
    sources = [folder / "runs", make_table(folder / "scores.csv", rows)]
    return {path.name: path for path in write_comparison(sources, folder / "out").files}


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_better_mean_beats_the_luckiest_seed_and_failed_seeds_are_shown(cli, tmp_path):
    outcomes = {32: [0.98, 0.1, 0.12], 64: [0.5, 0.6, 0.7], 128: [0.3, "failed", "pruned"]}
    ending = cli("compare", make_sweep(tmp_path, "sae.top_k", outcomes))
    assert ending.status == 0
    assert re.search(r"\n1 +sae.top_k=64 +0.600 \[0.500, 0.700\].*\n2 +sae.top_k=32 ", ending.out)
    assert re.search(r"\n- +sae.top_k=128 +0.300 +0.300 .* 1 \(1 failed, 1 pruned\)", ending.out)
    assert re.search(r"sae.top_k=128 +wall +1 +failed +out of memory", ending.out)
    assert "warning: No score from 2 of 9 runs" in ending.err


def test_json_has_each_aggregate_with_its_interval(cli, tmp_path):
    # Random play and the human score 0.1 and 12.1 on Boxing, and 0 and 29.6 on Freeway.
    rows = [("a", "Boxing", 0, 0.1), ("a", "Boxing", 1, 24.1), ("a", "Freeway", 0, 14.8)]
    ending = cli("compare", make_table(tmp_path / "a.csv", rows), "--json", "--published")
    record = json.loads(ending.out)
    assert list(record["methods"]) == ["a"]
    method = record["methods"]["a"]
    assert method["mean"] == method["median"] == {"value": 0.75, "low": 0.25, "high": 1.25}
    assert method["iqm"]["value"] == 0.75
    assert method["optimality_gap"] == {"value": 0.5, "low": 0.25, "high": 0.75}
    assert "IRIS (published)" in record["published"]["methods"]
    assert all(figure in record["published"]["note"] for figure in ("117%", "121%"))
    assert ending.err == f"warning: {record['warnings'][0]}\n"


def test_a_sweep_with_no_finished_trial_gives_its_failures(cli, tmp_path):
    sweep = make_sweep(tmp_path, "sae.top_k", {32: ["failed", "pending"]})
    text, record, files = write_comparison([sweep], sweep / "comparison")
    assert "0 (1 failed, 1 pending)" in text
    assert [run["status"] for run in record["unscored"]] == ["failed", "pending"]
    assert "out of memory" in files[0].read_text("utf-8")
    assert cli("compare", sweep).status == 1


def test_every_table_names_its_rule(written):
    rule = "Final score: plan/success_rate, the share of held-out goals that the final weights"
    tables = [path for path in written.values() if path.suffix in (".csv", ".tex")]
    assert len(tables) == 6
    assert all(rule in path.read_text("utf-8").replace(r"\_", "_") for path in tables)
    page = written["comparison.html"].read_text("utf-8")
    assert page.count(rule) == page.count("<table>") == 4


def test_the_page_holds_every_figure_and_needs_no_other_file(written):
    links = re.findall(r'(?:src|href)="(.*?)"', written["comparison.html"].read_text("utf-8"))
    assert all(link.startswith("data:") for link in links)
    embedded = {base64.b64decode(link.partition(",")[2]) for link in links}
    for name in ("aggregates", "improvement", "profiles", "learning", "cost"):
        assert written[f"{name}.svg"].read_bytes() in embedded
        assert written[f"{name}.pdf"].read_bytes().startswith(b"%PDF")


def test_users_text_stays_text(written):
    page = written["comparison.html"].read_text("utf-8")
    assert "<i>" not in page
    assert AWKWARD in html.unescape(page)
    assert rows_of(written["ranking.csv"])[0]["method"] == f"'{AWKWARD}"
    escaped = r"=1+\$x\_\{\&\#\%\}\$\textless{}i\textgreater{}\textbackslash{}input"
    assert f"1 & {escaped} & 0.900" in written["ranking.tex"].read_text("utf-8")
    assert {AWKWARD, "_b"} <= set(ElementTree.parse(written["profiles.svg"]).getroot().itertext())


def test_the_written_scores_compare_as_their_sources_did(written):
    record = json.loads(written["comparison.json"].read_text("utf-8"))
    again = write_comparison([written["scores.csv"]], None).record
    assert list(again["methods"].values()) == list(record["methods"].values())
    assert len(again["unscored"]) == 1


def test_only_its_own_unedited_files_are_replaced_or_removed(tmp_path):
    sweep, out = make_sweep(tmp_path / "sweep", "sae.top_k", {32: ["failed"]}), tmp_path / "out"
    out.mkdir()
    table = make_table(out / "scores.csv", [("a", "t", 0, 1)])
    with pytest.raises(InputError, match=r"scores\.csv: was not written by compare"):
        write_comparison([table], out)
    assert [path.name for path in out.iterdir()] == ["scores.csv"]

    write_comparison([table.rename(out / "mine.csv")], out)
    (out / "profiles.svg").write_text("edited")
    write_comparison([sweep], out)
    assert not (out / "aggregates.svg").exists()
    assert (out / "profiles.svg").read_text() == "edited"
    assert (out / "mine.csv").exists()

    (out / "ranking.tex").write_text("edited")
    with pytest.raises(InputError, match=r"ranking\.tex: has been edited"):
        write_comparison([sweep], out)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nowhere"], "nowhere: does not exist"),
        (["."], "holds no run"),
        ([""], "a path is empty"),
        (["a.csv", "--out", "a.csv/out"], "a.csv is not a folder"),
        (["a.csv", "--seed", "-1"], "is negative"),
        (["a.csv", "--published"], "unlike the scores on t"),
    ],
)
def test_bad_arguments_are_refused(cli, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    make_table(tmp_path / "a.csv", [("a", "t", 0, 1)])
    ending = cli("compare", *words)
    assert (ending.status, ending.out) == (2, "")
    assert cause in ending.err


def test_a_comparison_loads_no_heavy_package(tmp_path):
    script = (
        "import sys; from swm_ray.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'torch', 'ray', 'mlflow', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, "compare", make_run(tmp_path, 1)], check=True)
