"""Run and sweep folders with given scores, made by the product's writers without training."""

from swm_ray.config.resolve import resolve
from swm_ray.engine.keys import own_settings, stages_of
from swm_ray.engine.resume import claim
from swm_ray.report.results import write_results
from swm_ray.storage.bundle import write_bundle
from swm_ray.storage.run_folder import RunFolder, StageRecord
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord

BUNDLES = {"sae": "sae", "dynamics": "dynamics", "train": "agent"}


def start(run, stage, keys, sources={}):  # noqa: B006
    settings = own_settings(keys.config, stage)
    run.start(stage, settings, keys.inputs.get(stage), keys.revisions[stage], sources)


def make_run(path, score, env="wall", seed=0, settings=None, metrics=None, curves=None, **facts):
    """`curves` holds each stage's, by stage. A run whose score is None has not finished."""
    config = resolve(env, settings=[("seed", seed), *(settings or {}).items()])
    run, stages, curves = RunFolder(path), stages_of(config), curves or {}
    name = "plan/success_rate" if config.method == "swm" else "eval/return_mean"
    if config.method == "swm":
        dataset = {"collector": config.data.collector, "hash": f"{seed}{config.data.episodes}"}
        facts = {"dataset": dataset, "curves": curves.get("plan", {})} | facts
    with claim(run, config):
        if score is None:
            return path
        for stage in stages:
            if stage in BUNDLES:
                with write_bundle(run.weights(BUNDLES[stage])) as draft:
                    draft.facts["curves"] = curves.get(stage, {})
            record = StageRecord("key", own_settings(config, stage), 1.0)
            if stage == stages[-1]:
                record.metrics, record.facts = metrics or {name: score}, {"device": "cpu"} | facts
            run.finish(stage, record)
        write_results(run, config)
    return path


def make_sweep(path, key, outcomes, name="sweep", metric="plan/success_rate", mode="max", **more):
    """For each value of the key, a score or a status for each seed."""
    trials, first, shared = [], more.get("first_seed", 0), more.get("settings", {})
    for value, scores in outcomes.items():
        for seed, score in enumerate(scores, first):
            trial = TrialRecord(f"trial-{len(trials)}", "wall", seed, {key: value})
            if isinstance(score, str):
                trial.status, trial.error = score, "out of memory" if score == "failed" else None
            else:
                trial.status, settings = "finished", shared | trial.settings
                make_run(path / trial.name, score, "wall", seed, settings, {metric: score})
            trials.append(trial)
    SweepFolder(path, path.name, name, metric, mode, {}, trials).save()
    return path


def make_table(path, rows):
    lines = [",".join(map(str, row)) for row in [("method", "task", "seed", "score"), *rows]]
    path.write_text("\n".join(lines), "utf-8")
    return path
