"""The stages of a Sparse World Model. Each loads torch only when it has work to do."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from swm_ray.buckets.path import AnyPath, as_path
from swm_ray.data.excerpts import keep_excerpts
from swm_ray.engine.collect import COLLECT, described, run_cameras, set_names
from swm_ray.engine.context import Context, device_fact
from swm_ray.engine.init import init_stage, is_frozen
from swm_ray.engine.method import Measured, Stage, StageInput
from swm_ray.errors import InputError
from swm_ray.evaluation.evaluators import ActionRecovery, Evaluator, GoalReaching
from swm_ray.evaluation.stage import Evaluate
from swm_ray.log import notice
from swm_ray.storage.bundle import copy_bundle, has_bundle, read_bundle, remove_bundle, usable
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.backbone_source import local_file, source_digest
from swm_ray.swm.compact.settings import MOST_ROUNDS
from swm_ray.swm.rounds import TRAINED, RoundFolder, in_round, round_name
from swm_ray.swm.settings import SwmConfig

if TYPE_CHECKING:
    from swm_ray.swm.artifacts import Artifacts

_WELL_CONNECTED = 0.5
_ROUNDS = tuple(round_name(number + 1) for number in range(MOST_ROUNDS))
_SAE_METRICS = ("explained_variance", "explained_variance_within_patch")


def has_backbone(run: RunFolder) -> bool:
    return "encode" in run.finished | run.started and has_bundle(run.weights("backbone"))


@cache
def _artifacts_after(rounds: int) -> Callable[[Context], "Artifacts"]:
    from swm_ray.swm.artifacts import Artifacts

    return partial(Artifacts, rounds=rounds)


def _artifacts(context: Context) -> "Artifacts":
    return context.once(_artifacts_after(len(context.run.finished.keys() & _ROUNDS)))


def _named(stage: str, names: Iterable[str]) -> list[str]:
    return [f"{stage}/{name}" for name in names]


def _backbone_digest(config: SwmConfig, run: RunFolder) -> str:
    bundle, file = run.weights("backbone"), local_file(config.backbone)
    if has_backbone(run) and usable(bundle) and not (file and file.exists()):
        return read_bundle(bundle)["source_sha256"]
    if lent := lent_backbone(config):
        return read_bundle(lent)["source_sha256"]
    return source_digest(config.backbone)


def lent_backbone(config: SwmConfig) -> AnyPath | None:
    """That of the run of `--init`, where the file that it was made from has gone."""
    file = local_file(config.backbone)
    if not (config.init.run and file) or file.exists():
        return None
    start = RunFolder(as_path(config.init.run))
    same = (
        has_backbone(start) and start.config().flat()["backbone.weights"] == config.backbone.weights
    )
    return start.weights("backbone") if same else None


def _restore_backbone(context: Context) -> None:
    bundle, used = context.run.weights("backbone"), context.keys.inputs["encode"] or ""
    if not (usable(bundle) and used.endswith(read_bundle(bundle)["source_sha256"])):
        from swm_ray.swm.jobs.backbone import convert_backbone

        config, lent = context.config.backbone, lent_backbone(context.config)
        source = read_bundle(lent)["source_sha256"] if lent else source_digest(config)
        if not used.endswith(source):
            raise InputError(f"backbone.weights: {config.weights} is not what this run used")
        remove_bundle(bundle)
        convert_backbone(config, bundle, source, run_cameras(context.run), lent)


def _encode(context: Context) -> Measured:
    _restore_backbone(context)
    features = _artifacts(context).features
    _, patches, width = features.array(0, "tokens").shape
    shards = features.all_facts()
    return {}, {"patches": patches, "width": width} | device_fact(shards)


ENCODE = Stage(
    "encode",
    _encode,
    needs=("collect",),
    reads=("backbone", "precision"),
    weights="backbone",
    cached=True,
    input=StageInput("backbone.weights", _backbone_digest),
    restore=_restore_backbone,
)


def _restyle(context: Context) -> Measured:
    return {}, device_fact(_artifacts(context).restyled_features.all_facts())


RESTYLE = Stage(
    "restyle",
    _restyle,
    needs=("encode",),
    reads=("data.holdout", "data.weights", "robust.enabled"),
    revision=4,
    cached=True,
    wanted=lambda config: config.robust.enabled,
)


def _sae(context: Context) -> Measured:
    from swm_ray.swm.jobs.sae import held_out_metrics

    trained = context.train("sae", _artifacts(context).sae_task)
    metrics = held_out_metrics(_artifacts(context).codes)
    return {f"sae/{name}": value for name, value in metrics.items()}, device_fact([trained])


SAE = Stage(
    "sae",
    _sae,
    needs=("encode",),
    may_need={
        "init": lambda config: bool(config.init.run),
        "restyle": lambda config: config.dynamics.sparse,
    },
    reads=("data.holdout", "data.weights", "sae", "robust.enabled"),
    budget="sae.steps",
    weights="sae",
    cached=True,
    wanted=lambda config: config.dynamics.sparse,
    metrics=lambda config: _named("sae", [*_SAE_METRICS, "dead_fraction", "active_units"]),
    curves={f"sae/held_out_{name}": None for name in _SAE_METRICS},
)


def _last_compressor(context: Context, rounds: int) -> AnyPath | None:
    """The compressor trains on. What reads its latents starts afresh, since those move."""
    return RoundFolder(context.run.path, rounds).weights("compress") if rounds else None


def _round(number: int, context: Context) -> Measured:
    own = in_round(context, number)
    made = _artifacts_after(number - 1)(own)
    key = made.keyed_by_sae(context.keys.output(round_name(number)))
    notice(f"{round_name(number):<9} trains a small model, and collects more episodes with it")
    for name in TRAINED:
        remove_bundle(own.run.weights(name))
    own.train("compress", made.compress_task, key, _last_compressor(context, number - 1))
    own.train("dynamics", made.dynamics_task, made.keyed_by_compressor(key))
    after = context.once(_artifacts_after(number))
    events, dataset = described(after.episodes, after.held_out)
    return events, {"dataset": dataset}


def _round_stage(number: int) -> Stage:
    return Stage(
        round_name(number),
        partial(_round, number),
        needs=("sae", *_ROUNDS[: number - 1]),
        reads=("env", "data.holdout", "rounds", *TRAINED, "planner.horizon"),
        ignores=("env.name", "env.path", *(f"{name}.steps" for name in TRAINED)),
        revision=2,
        cached=True,
        wanted=lambda config: number <= config.data.rounds,
    )


def _route(context: Context) -> Measured:
    copy_bundle(_artifacts(context).route(), context.run.weights("route"))
    metrics = (fitted := read_bundle(context.run.weights("route")))["metrics"]
    if metrics["connected"] < _WELL_CONNECTED and context.config.planner.cost == "route":
        notice(
            f"warning: paths in the data join only {metrics['connected']:.0%} of the route's "
            "pairs of landmarks. Collect more, or plan with planner.cost=terminal"
        )
    return {f"route/{name}": value for name, value in metrics.items()}, device_fact([fitted])


ROUTE = Stage(
    "route",
    _route,
    needs=("sae", *_ROUNDS),
    reads=("data.holdout", "route", "dynamics.frameskip"),
    weights="route",
    cached=True,
)


def _trained(
    context: Context, stage: str, task: Callable[[], Any], key: str, start: AnyPath | None = None
) -> Measured:
    trained = context.train(stage, task, key, start)
    if is_frozen(context.run, context.config, stage):  # its figures are of other episodes
        return {}, {}
    metrics = {name.removeprefix("held_out_"): v for name, v in trained["metrics"].items()}
    return {f"{stage}/{name}": value for name, value in metrics.items()}, device_fact([trained])


def _compress(context: Context) -> Measured:
    made = _artifacts(context)
    key = made.keyed_by_sae(context.keys.lineage("compress"))
    start = _last_compressor(context, made.rounds)
    return _trained(context, "compress", made.compress_task, key, start)


COMPRESS = Stage(
    "compress",
    _compress,
    needs=("sae", *_ROUNDS),
    reads=("data.holdout", "data.weights", "compress", "dynamics.frameskip"),
    budget="compress.steps",
    weights="compress",
    cached=True,
    wanted=lambda config: config.compact or config.proposes,
    metrics=lambda config: ("compress/loss",),
    curves={"compress/held_out_loss": None},
)


def _robust(context: Context) -> Measured:
    made = _artifacts(context)
    key = made.keyed_by_compressor(context.keys.lineage("robust"))
    return _trained(context, "robust", made.robust_task, key)


ROBUST = Stage(
    "robust",
    _robust,
    needs=("restyle", "compress"),
    reads=("robust",),
    budget="robust.steps",
    weights="robust",
    cached=True,
    wanted=lambda config: config.robust.enabled,
    metrics=lambda config: ("robust/loss", "robust/plain_loss"),
    curves={"robust/held_out_loss": None},
)


def _proposal(context: Context) -> Measured:
    made = _artifacts(context)
    key = made.keyed_by_compressor(context.keys.lineage("proposal"))
    return _trained(context, "proposal", made.proposal_task, key)


PROPOSAL = Stage(
    "proposal",
    _proposal,
    needs=("compress",),
    reads=("proposal", "dynamics.history"),
    budget="proposal.steps",
    weights="proposal",
    cached=True,
    wanted=lambda config: config.proposes,
    metrics=lambda config: ("proposal/loss", "proposal/action_loss"),
    curves={"proposal/held_out_loss": None},
)


def _subgoals(context: Context) -> Measured:
    made = _artifacts(context)
    key = made.keyed_by_compressor(context.keys.lineage("subgoals"))
    return _trained(context, "subgoals", made.subgoal_task, key)


SUBGOALS = Stage(
    "subgoals",
    _subgoals,
    needs=("compress",),
    reads=("subgoals",),
    budget="subgoals.steps",
    weights="subgoals",
    cached=True,
    wanted=lambda config: config.planner.subgoals,
    curves={"subgoals/held_out_loss": None},
)


def _dynamics(context: Context) -> Measured:
    config, made = context.config, _artifacts(context)
    keyed = made.keyed_by_compressor if config.compact else made.keyed_by_sae
    key = keyed(context.keys.lineage("dynamics"))
    measured = _trained(context, "dynamics", made.dynamics_task, key)
    if config.data.path:
        frameskip = config.dynamics.frameskip
        needs = config.planner.horizon, -(-config.eval.goal_steps // frameskip)
        root = context.run.excerpts_path
        keep_excerpts(
            root,
            made.episodes,
            made.held_out,
            frameskip,
            needs,
            config.seed,
            set_names(context.run),
        )
    made.draw_imagination()
    return measured


DYNAMICS = Stage(
    "dynamics",
    _dynamics,
    needs=("sae",),
    may_need={"compress": lambda config: config.compact},
    reads=("data.holdout", "data.weights", "dynamics"),
    budget="dynamics.steps",
    weights="dynamics",
    cached=True,
    metrics=lambda config: ("dynamics/loss", "dynamics/rollout_error"),
    curves={"dynamics/held_out_loss": None, "dynamics/held_out_rollout_error": None},
)


def _evaluator(config: SwmConfig) -> Evaluator:
    if config.env.entry_point:
        return GoalReaching(config, "swm_ray.swm.jobs.episodes:PlanEpisodes")
    return ActionRecovery(config, "swm_ray.swm.jobs.episodes:RecoverActions")


PLAN = Stage(
    "plan",
    Evaluate(_evaluator),
    needs=("route", "robust", "proposal", "subgoals", "dynamics"),
    reads=("planner", "eval", "robust.enabled"),
    ignores=("planner.chunk",),
    budget="eval.episodes",
    revision=6,
    metrics=lambda config: _named(
        "plan", ["seconds_per_plan", "token_ops", "flops", "model_steps"]
    ),
)

INIT = init_stage("sae", "compress", "robust", "proposal", "subgoals", "dynamics")

STAGES = (
    *(COLLECT, INIT, ENCODE, RESTYLE, SAE),
    *map(_round_stage, range(1, MOST_ROUNDS + 1)),
    *(ROUTE, COMPRESS, ROBUST, PROPOSAL, SUBGOALS, DYNAMICS, PLAN),
)
