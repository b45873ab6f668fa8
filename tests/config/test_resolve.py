from pathlib import Path

import pytest

from swm_ray import InputError
from swm_ray.config.cards import PRESETS
from swm_ray.config.layers import parse_overrides
from swm_ray.config.methods import find_method
from swm_ray.config.reference import reference_page
from swm_ray.config.resolve import config_text, read_config, resolve, revise
from swm_ray.engine.keys import StageKeys, own_settings, stages_of

STAGES = stages_of(resolve())


def with_words(*words):
    return resolve(settings=parse_overrides(words))


def test_later_sources_win(tmp_path):
    card, file = tmp_path / "Mine.yaml", tmp_path / "file.yaml"
    card.write_text(
        "env: {entry_point: 'toy_envs:Slider', kwargs: {ends_after: [1, 2]}}\n"
        "swm: {sae: {latents: 500, steps: 1, batch: 1, top_k: 1, aux_k: 1}}\n"
        "presets: {CPU: {swm: {sae: {batch: 3, top_k: 3, aux_k: 3}}}}"
    )
    file.write_text("env: Mine.yaml\nsae.top_k: 4\nSAE: {Aux-K: 4}\nplanner:\n")
    config = resolve(file=file, settings=parse_overrides(["sae.aux_k=5", "env.kwargs.Size=2"]))
    sae = config.sae
    assert (sae.latents, sae.batch, sae.top_k, sae.aux_k) == (500, 3, 4, 5)
    assert sae.steps == resolve("pusht").sae.steps
    assert (config.env.name, config.env.kwargs) == ("Mine", {"ends_after": [1, 2], "Size": 2})


@pytest.mark.parametrize(
    ("word", "key", "value"),
    [
        ("sae.learning_rate=1e-4", "sae.learning_rate", 0.0001),
        ("sae.learning_rate=1", "sae.learning_rate", 1.0),
        ("sae.steps=1e4", "sae.steps", 10_000),
        ("sae.top_k='64'", "sae.top_k", 64),
        ("Planner.Name=CEM", "planner.name", "cem"),
        ("dynamics.standardise=off", "dynamics.standardise", False),
        ("dynamics.clip=null", "dynamics.clip", None),
        ("backbone.pixel_std=[1, 1, 0.5]", "backbone.pixel_std", [1.0, 1.0, 0.5]),
        ("runtime.cache=/data/run #2: a=b", "runtime.cache", "/data/run #2: a=b"),
        ("planner={name: gd}", "planner.name", "gd"),
    ],
)
def test_values_are_read_as_people_type_them(word, key, value):
    assert with_words(word).flat()[key] == value


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sae.topk=3", "unknown key 'sae.topk'. Did you mean 'sae.top_k'"),
        ("top_k=3", "Did you mean 'sae.top_k'"),
        ("planer.name=gd", "Did you mean 'planner.name'"),
        ("planner=cem", "'planner' is a section.* 'planner.name'"),
        ("sae.top_k=3 SAE.top-k=4", "given twice"),
        ("sae.top_k", "not a setting"),
        ("sae.top_k=true", "'sae.top_k' is True, but should be a valid integer"),
        ("sae.top_k=6.5", "valid integer"),
        ("sae.top_k=0", "greater than or equal to 1"),
        ("sae.top_k=2000", "cannot exceed sae.latents"),
        ("sae.learning_rate=0,001", "valid number"),
        ("sae.learning_rate=1e999", "finite"),
        ("planner.name=icem", "Did you mean 'cem'"),
        ("planner.cem.elites=999", "cannot exceed planner.cem.samples"),
        ("planner.proprio_weight=1", "dynamics.proprio=true"),
        ("dynamics.frameskip=3", "multiple of data.frame_stride"),
        ("dynamics.history=200", "shorter than one training window"),
        ("data.episodes=5", "less than one episode"),
        ("preset=papre", "Did you mean 'paper'"),
        ("format=2", "Upgrade"),
    ],
)
def test_bad_settings_are_refused_by_name(words, cause):
    with pytest.raises(InputError, match=cause):
        with_words(*words.split())


def test_a_flag_and_a_file_may_not_name_two_environments(tmp_path):
    (tmp_path / "c.yaml").write_text("env: {name: slider, entry_point: 'toy_envs:Slider'}")
    assert resolve(file=tmp_path / "c.yaml").data.collector == "uniform_legs"
    with pytest.raises(InputError, match="is for toy_envs:Slider, but --env names 'wall'"):
        resolve("wall", tmp_path / "c.yaml")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_resolved_config_repeats_itself(tmp_path, preset):
    config = with_words(f"preset={preset}", "seed=3", "dynamics.clip=null", "sae.top_k=7")
    (tmp_path / "config.yaml").write_text(config_text(config))
    assert resolve(file=tmp_path / "config.yaml") == read_config(tmp_path / "config.yaml") == config


def test_a_stored_config_cannot_take_another_presets_name(tmp_path):
    (tmp_path / "config.yaml").write_text(config_text(resolve()))
    with pytest.raises(InputError, match="'paper' would change nothing"):
        resolve(file=tmp_path / "config.yaml", settings=[("preset", "paper")])


@pytest.mark.parametrize(
    ("words", "warned"),
    [
        ("planner.cem.iterations=3", False),
        ("planner.cem.iterations=3 preset=paper", True),
        ("planner.gd.steps=3", True),
        ("planner.gd.steps=3 planner.mpc.inner=gd", False),
        ("planner.max_replans=3 planner.name=cem", True),
    ],
)
def test_a_key_that_the_planner_does_not_read_gets_a_warning(capsys, words, warned):
    with_words(*words.split())
    assert ("has no effect" in capsys.readouterr().err) is warned


def test_a_trained_run_changes_its_planner_but_not_its_model_or_devices():
    trained = with_words("runtime.device=cuda", "runtime.workers=64")
    revised = revise(trained, ("here", [("planner", {"name": "gd"}), ("sae.top_k", 128)]))
    assert (revised.planner.name, revised.planner.cem) == ("gd", trained.planner.cem)
    assert (revised.runtime.device, revised.runtime.workers) == ("auto", None)
    with pytest.raises(InputError, match=r"'dynamics\.history' was fixed"):
        revise(trained, ("here", [("dynamics.history", 2)]))


@pytest.mark.parametrize(
    ("word", "first_changed"),
    [
        ("seed=1", "collect"),
        ("data.collector=uniform", "collect"),
        ("backbone.image_size=98", "encode"),
        ("backbone.name=vit_base_patch14_dinov2", "encode"),
        ("backbone.pixel_mean=[0, 0, 0]", "encode"),
        ("data.holdout=0.2", "sae"),
        ("sae.top_k=64", "sae"),
        ("dynamics.frameskip=10", "route"),
        ("dynamics.regime=full", "dynamics"),
        ("planner.name=gd", "plan"),
        ("runtime.workers=7", None),
    ],
)
def test_a_setting_misses_the_cache_from_the_stage_that_reads_it(word, first_changed):
    before, after = StageKeys(resolve(), {}), StageKeys(with_words(word), {})
    changed = [stage for stage in STAGES if before.output(stage) != after.output(stage)]
    assert changed == (list(STAGES[STAGES.index(first_changed) :]) if first_changed else [])


def test_another_route_trains_no_other_dynamics():
    before, after = StageKeys(resolve(), {}), StageKeys(with_words("route.landmarks=9"), {})
    assert [s for s in STAGES if before.output(s) != after.output(s)] == ["route", "plan"]


def test_other_weights_under_the_same_name_miss_the_cache():
    before, after = (StageKeys(resolve(), {"encode": digest}) for digest in "ab")
    assert before.lineage("collect") == after.lineage("collect")
    assert before.lineage("encode") != after.lineage("encode")


def test_every_setting_that_can_change_a_result_belongs_to_a_stage():
    config = resolve()
    read = {key for stage in STAGES for key in own_settings(config, stage)}
    free = ("runtime.", "analysis.", "decoder.")
    unread = {key for key in config.hashed_settings().keys() - read if not key.startswith(free)}
    places = {"env.path", "data.path"}  # what lies there is hashed instead
    assert unread == {"format", "method", "preset", "env.name", "planner.chunk", *places}
    reads = tuple(f"{read}." for stage in find_method("swm").stages for read in stage.reads)
    assert all(f"{key}.".startswith(reads) for key in config.added.keys() - {"fit", "init.run"})


def test_the_documented_keys_are_the_schemas():
    assert (Path(__file__).parents[2] / "docs/config.md").read_text() == reference_page()


def test_a_card_can_have_dreamer_learn_from_rendered_frames(tmp_path):
    card = tmp_path / "pole.yaml"
    card.write_text("env: {entry_point: 'gym:CartPole-v1'}\ndreamer: {env: {frames: render}}")
    assert resolve(str(card)).env.frames == "render"
    assert resolve("gym:CartPole-v1", settings=[("method", "dreamer")]).env.frames == "observation"
