"""A method that the package has never heard of."""

import json

import pytest

import swm_ray

ENV = {"entry_point": "toy_envs:Slider", "kwargs": {"ends_after": [6, 8]}}


@pytest.fixture
def card(cluster, tmp_path):
    (path := tmp_path / "slider.yaml").write_text(json.dumps({"env": ENV}))
    return path


@pytest.mark.slow
def test_it_trains_resumes_evaluates_and_loads(cli, card, tmp_path):
    train = ("train", "toy_method:Cloning", "--env", card, "--out", run := tmp_path / "run")
    assert "Did you mean 'clone.hidden'" in cli(*train, "clone.hiden=4").err
    first = cli(*train, "--until", "clone")
    assert first.status == 0, first.err
    longer = cli(*train, "clone.steps=9", "--json")
    assert "clone: resuming from update 6" in longer.err
    metrics = json.loads(longer.out)["metrics"]
    assert (metrics["eval/episodes"], metrics["clone/loss"] > 0) == (2, True)
    assert "clone/train_loss" in (run / "report.html").read_text()
    assert "clone.hidden is 16 there" in cli(*train, "clone.steps=9", "clone.hidden=4").err
    more = json.loads(cli("evaluate", run, "eval.episodes=3", "--json").out)["metrics"]
    assert more["eval/episodes"] == 3
    agent, env = swm_ray.load(run), swm_ray.make_env(run)
    assert env.action_space.contains(agent.act(env.reset(seed=0)[0]))


@pytest.mark.slow
def test_it_is_swept_and_compared(cli, card, tmp_path):
    spec = {"method": "toy_method:Cloning", "env": str(card), "metric": "clone/loss", "mode": "min"}
    (path := tmp_path / "spec.yaml").write_text(
        json.dumps(spec | {"grid": {"clone.hidden": [4, 8]}})
    )
    ending = cli("tune", path, "--out", sweep := tmp_path / "sweep", "--json")
    assert ending.status == 0, ending.err
    assert [trial["status"] for trial in json.loads(ending.out)["trials"]] == ["finished"] * 2
    compared = cli("compare", sweep, "--out", tmp_path / "compared", "--json")
    assert len({str(one["mean"]) for one in json.loads(compared.out)["methods"].values()}) == 2
