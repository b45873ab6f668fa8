"""From a spec to its trials, and what is refused before Ray starts."""

import json
import subprocess
import sys

import pytest
from manual import DOCS, blocks

from swm_ray.config.cards import PRESETS
from swm_ray.config.yaml_text import read_yaml
from swm_ray.sweep.specs import find_spec, read_spec, shipped_specs
from swm_ray.sweep.trials import Design
from swm_ray.swm import check as preflight

POINTS = {
    "sae_top_k": 4,
    "sae_data": 4,
    "planners": 3,
    "search": 4,
    "regimes": 9,
    "active_set": 2,
    "atc_offset": 3,
    "atc_ablation": 3,
    "pixel_noise": 4,
    "small_objects": 4,
    "distracting": 6,
    "atari100k": 2,
}


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "spec.yaml").write_text(text)
        return tmp_path / "spec.yaml"

    return write


def trials(path, overrides=(), **flags):
    return Design(path, read_spec(path, flags), None, overrides).trials()


@pytest.mark.parametrize("preset", PRESETS)
def test_every_shipped_spec_gives_its_points_on_each_task_and_seed(preset):
    assert shipped_specs().keys() == POINTS.keys()
    for name, points in POINTS.items():
        listed = trials(find_spec(f"tune_specs/{name}.yaml"), preset=preset)
        runs = {(trial.config.env.name, trial.config.seed) for trial in listed}
        assert len({trial.name for trial in listed}) == points * len(runs), name
        assert {trial.config.preset for trial in listed} == {preset}
    assert len(runs) == 26 * 3


def test_a_dry_run_shows_what_is_shared_and_writes_nothing(cli, spec, tmp_path):
    path = spec("seeds: [0, 5]\ngrid: {sae: {Top-K: [32, 64]}, planner.name: [CEM, gd]}")
    listed = json.loads(cli("tune", path, "--dry-run", "--json").out)["trials"]
    counts = {stage: max(t["stages"][stage] for t in listed) for stage in listed[0]["stages"]}
    assert counts == {"collect": 2, "encode": 2, "sae": 4, "route": 4, "dynamics": 4, "plan": 8}
    assert listed[0]["name"] == "wall-planner.name=cem-sae.top_k=32-seed=0"
    assert [trial["seed"] for trial in listed] == [0] * 4 + [5] * 4
    assert cli("tune", path, "--dry-run").out.split()[-6:] == ["2", "2", "4", "4", "4", "8"]
    assert list(tmp_path.iterdir()) == [path]


def test_the_command_line_beats_the_spec_and_pins_a_swept_key():
    path = find_spec("atc_ablation")
    listed = trials(path, [("atc.enabled", False), ("train.steps", 7)], seeds=[4])
    assert [(t.name, t.config.train.steps) for t in listed] == [
        ("catch_hard-atc.enabled=false-seed=4", 7)
    ]
    (one,) = trials(find_spec("sae_top_k"), [("sae.top_k", 48)], preset="smoke")
    assert (one.settings, one.config.sae.top_k) == ({"sae.top_k": 48}, 48)


def test_random_draws_are_seeded_distinct_in_range_and_grow_by_extension(spec):
    text = """
search:
  samples: %d
  space:
    sae.learning_rate: {low: 1e-5, high: 1e-1, log: true}
    dynamics.depth: {low: 1, high: 3}
    sae.aux_weight: {low: 0, high: 1}
"""
    few, many = ([t.settings for t in trials(spec(text % count))] for count in (5, 40))
    assert (few, len(many)) == (many[:5], 40)
    assert {point["dynamics.depth"] for point in many} == {1, 2, 3}
    assert len({point["sae.aux_weight"] for point in many}) > 30
    rates = [point["sae.learning_rate"] for point in many]
    assert 1e-5 <= min(rates) <= max(rates) <= 0.1
    assert 12 < sum(rate < 1e-3 for rate in rates) < 28
    assert len(trials(spec("search: {samples: 9, space: {sae.top_k: [8, 16]}}"))) == 2


def test_values_that_look_alike_in_a_name_get_folders_of_their_own(spec):
    listed = trials(spec("grid: {env.kwargs.background: [a/b.png, a-b.png, 'a b.png', ../x]}"))
    assert len({trial.name for trial in listed}) == 4
    assert not any("/" in trial.name for trial in listed)


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ("grid: {sae.topk: [1]}", [], "unknown key 'sae.topk'. Did you mean 'sae.top_k'?"),
        ("gird: {sae.top_k: [1]}", [], "Did you mean 'grid'?"),
        ("grid: {sae.top_k: 64}", [], "should be a list of values"),
        ("grid: {sae.top_k: [64, 9999]}", [], "cannot exceed sae.latents"),
        ("grid: {planner.name: [cem, CEM]}", [], "two trials are both"),
        ("grid: {seed: [0, 1]}", [], "Use 'seeds'"),
        ("grid: {env: [wall, maze]}", [], "Use 'env'"),
        ("seeds: 3", [], "should be a list"),
        ("seeds: [1, 1]", [], "repeats a value"),
        ("seeds: [0]", ["seed=2"], "Use --seed"),
        ("env: [wall, catch]", [], "'catch' is for `train dreamer`"),
        ("search: {samples: 3}", [], "needs a 'space'"),
        ("search: {space: {sae.top_k: {low: 9, high: 2}}}", [], "low (9) must be below"),
        ("search: {space: {sae.top_k: {low: 1.5, high: 9}}}", [], "needs whole numbers"),
        ("search: {algorithm: optuna, space: {sae.top_k: {low: 1, high: 2000}}}", [], "exceed"),
        ("grid: {sae.top_k: [8]}\nvariants: [{sae.top_k: 9}]", [], "under both"),
        ("{metric: plan/sucess_rate, mode: max}", [], "Did you mean 'plan/success_rate'?"),
        ("{metric: plan/moving/success_rate, mode: max}", [], "Did you mean 'plan/success_rate'?"),
        ("{env: pusht, metric: plan/stil/success_rate, mode: max}", [], "mean 'plan/still/success"),
        ("{metric: sae/dead_fraction, mode: min}", ["dynamics.regime=dense"], "not one that can"),
        ("metric: plan/flops", [], "both a metric and a mode"),
        ("asha: {metric: held_out/return, mode: max}", [], "is no curve of a trial"),
        ("presets: {tiny: {seeds: [0]}}", [], "'presets.tiny' should be"),
        ("grid: {env.kwargs.light: [1, 99]}", [], "trial wall-env.kwargs.light=99-seed=0"),
        ("resources: {cpus: 4096}", [], "no node has that"),
        ("resources: {gpus: 2}", [], "less than or equal to 1"),
        ("seeds: [0]", ["runtime.train_workers=2"], "trains on one worker"),
    ],
)
def test_a_faulty_spec_is_refused_and_nothing_is_written(cli, spec, tmp_path, text, words, cause):
    path = spec(text)
    ending = cli("tune", path, *words)
    assert (ending.status, cause in ending.err) == (2, True), ending.err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("listed", "group"), [(("moving", "still"), "still"), (None, "far")])
def test_a_listed_group_ranks_trials_and_any_does_without_a_list(
    cli, spec, monkeypatch, listed, group
):
    monkeypatch.setattr("swm_ray.envs.pusht.PushTEnv.task_groups", listed)
    for name in ("success_rate", "terminal_final_distance"):
        path = spec(f"{{env: pusht, metric: plan/{group}/{name}, mode: max}}")
        assert cli("tune", path, "dynamics.model=vit", "--dry-run").status == 0


def test_too_many_trials_are_refused_without_loading_torch_or_ray(spec):
    hundred = list(range(1, 101))
    path = spec(f"grid: {{sae.top_k: {hundred}, sae.steps: {hundred}, sae.batch: {hundred}}}")
    code = "import sys; from swm_ray.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    child = subprocess.run(
        [sys.executable, "-c", code, "tune", path], capture_output=True, text=True
    )
    assert "makes 1,000,000 trials, and the limit is 10,000" in child.stderr
    assert "swm_ray.sweep.trials" in child.stdout.split()
    assert not {"torch", "ray", "mlflow"} & set(child.stdout.split())


def test_the_manuals_spec_and_the_cluster_examples_are_accepted(cli, spec):
    from ray.autoscaler._private.util import validate_config

    ending = cli("tune", spec(blocks("sweeps.md", "yaml")[0]), "--preset", "smoke", "--dry-run")
    assert ending.out.startswith("16 trials"), ending.err
    job, cluster = (read_yaml(DOCS.parent / "deploy" / f"{n}.yaml") for n in ("rayjob", "ray-up"))
    validate_config(cluster | {"cluster_synced_files": []})  # a default that `ray up` fills in
    assert cli(*job["spec"]["entrypoint"].split()[3:], "--dry-run").status == 0


def test_points_whose_values_do_not_fit_together_are_drawn_again(spec):
    space = "{planner.cem.elites: {low: 2, high: 60}, planner.cem.samples: {low: 20, high: 100}}"
    assert len(trials(spec(f"search: {{samples: 15, space: {space}}}"))) == 15


def test_one_trial_of_each_model_comes_before_those_that_share_it():
    listed = trials(find_spec("regimes"), env="wall")
    assert [trial.config.dynamics.regime for trial in listed] == ["dense", "full", "topk"] * 3


def test_a_pinned_key_that_makes_two_variants_one_runs_it_once():
    assert len(trials(find_spec("atc_ablation"), [("atc.shift", 0)], seeds=[0])) == 2


def test_a_settings_file_chooses_the_specs_preset_too(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("preset: paper")
    assert read_spec(find_spec("sae_data"), {}, file).grid["sae.patches"][0] == 1_000_000


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        ("grid: {sae.top_k: [8, 16], planner.name: [cem, gd], data.episodes: [20, 30]}", 2),
        ("env: [catch]\nmethod: dreamer\ngrid: {atc.offset: [1, 2, 3]}", 1),
    ],
)
def test_an_environment_is_tried_once_for_trials_that_use_it_alike(
    cli, spec, monkeypatch, text, checks
):
    played, tried = [], preflight.tried
    for home in ("swm_ray.swm.check", "swm_ray.dreamer.check"):
        monkeypatch.setattr(f"{home}.tried", lambda *given: played.append(given) or tried(*given))
    ending = cli("tune", spec(text), "--dry-run")
    assert (ending.status, len(played)) == (0, checks), ending.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("env: ['gym:CartPole-v1']\ngrid: {planner.name: [cem, gd]}", "gd cannot plan"),
        ("env: [catch]\nmethod: dreamer\ngrid: {atc.shift: [1, 16]}", "less than the frame's"),
        ("grid: {eval.success_rule: ['toy_envs:within_a_tenth', 'toy_envs:no']}", "cannot load"),
    ],
)
def test_a_later_trial_that_the_same_environment_cannot_serve_is_refused(cli, spec, text, cause):
    ending = cli("tune", spec(text), "--dry-run")
    assert (ending.status, cause in ending.err) == (2, True), ending.err


def test_a_folder_of_other_files_is_refused_and_left_as_it_was(cli, spec, tmp_path):
    path = spec("grid: {sae.top_k: [8, 16]}")
    assert "is not a sweep" in cli("tune", path, "--out", tmp_path).err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("flag", ["--out", "--data"])
@pytest.mark.parametrize("verb", [["train"], ["tune", "planners"]])
def test_an_empty_folder_name_is_refused(cli, verb, flag):
    assert f"{flag} is empty" in cli(*verb, flag, "", "--dry-run").err


@pytest.mark.parametrize(
    "name", ["atari100k", "atc_ablation", "atc_offset", "distracting", "pixel_noise"]
)
def test_the_papers_sweeps_keep_its_objective_under_cpu(name):
    found, published = (
        trials(find_spec(name), preset=preset)[0].config.flat() for preset in ("cpu", "paper")
    )
    words = ("weight", "small_objects", "stored_states", "starts", "discount", "recency")
    keys = [key for key in published if key.endswith(words)]
    assert len(keys) > len(words)
    assert {key: found[key] for key in keys} == {key: published[key] for key in keys}
