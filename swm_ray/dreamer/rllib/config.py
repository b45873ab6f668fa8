"""The algorithm's RLlib config."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.util.debug import log_once

from swm_ray.cluster.ray_private import ConfigHooks, given_setting
from swm_ray.config.cards import is_shipped
from swm_ray.config.layers import make_layer
from swm_ray.config.resolve import resolve
from swm_ray.config.variables import ARGUMENT
from swm_ray.dreamer.method import DreamerWithAtc
from swm_ray.dreamer.rllib.learner import DreamerLearner
from swm_ray.dreamer.rllib.module import DreamerModule
from swm_ray.dreamer.rllib.runner import FOREIGN_ENV, DreamerEnvRunner
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.errors import InputError

_OWN_NAMES = {"lr": "model.learning_rate", "gamma": "policy.discount", "grad_clip": "model.clip"}
_UNREAD = (
    "model_config",
    "train_batch_size_per_learner",
    "clip_rewards",
    "evaluation_duration_unit",
    "grad_clip_by",
    "minibatch_size",
    "num_epochs",
    "train_batch_size",
)
_WRAPPERS = ("env.action_bound", "env.action_repeat", "env.time_limit", "env.p_shift", "env.noise")


class DreamerATCConfig(ConfigHooks, AlgorithmConfig):  # type: ignore[misc]
    """`environment` takes a card's name, or whatever RLlib takes.

    `training(preset=..., settings=...)` takes the keys of `swm-ray train dreamer`, and
    `training(compile=..., cuda_graph=...)` stands for its `runtime` keys of those names.
    """

    def __init__(self, algo_class: type | None = None) -> None:
        from swm_ray.dreamer.rllib.algorithm import DreamerATC

        super().__init__(algo_class=algo_class or DreamerATC)
        self.preset = "cpu"
        self.settings: dict[str, Any] = {}
        self.mps = False  # whether the learner runs on Apple's GPU
        self.compile: bool | None = None
        self.cuda_graph: bool | None = None
        self.lr = self.gamma = self.grad_clip = None
        self.num_env_runners = 0
        self.env_runner_cls = DreamerEnvRunner
        # The runners have no connectors to merge, and get their weights after each update.
        self.merge_env_runner_states = self.broadcast_env_runner_states = False
        self.stop_syncing_runners()

    def training(
        self,
        *,
        preset: str | None = None,
        settings: Mapping[str, Any] | None = None,
        compile: bool | None = None,
        cuda_graph: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        super().training(**kwargs)
        self.preset = preset or self.preset
        self.compile = self.compile if compile is None else compile
        self.cuda_graph = self.cuda_graph if cuda_graph is None else cuda_graph
        self.settings = self.settings | _dotted(settings or {})
        return self

    def update_from_dict(self, changes: dict[str, Any]) -> Self:
        settings = self.settings | _dotted(changes.get("settings", {}))
        super().update_from_dict(changes | {"settings": settings})
        return self

    @property
    def dreamer(self) -> DreamerConfig:
        """The checked settings. RLlib's own keys win where it has one."""
        card = self._card
        given = {"method": "dreamer", "preset": self.preset}
        if card:
            given |= {f"env.kwargs.{key}": value for key, value in self.env_config.items()}
        elif self.env is not None:
            given |= {"env.entry_point": FOREIGN_ENV, "env.name": "env"}
        given |= _dotted(self.settings)
        own = {ours: getattr(self, theirs) for theirs, ours in _OWN_NAMES.items()}
        own |= {"seed": self.seed, "runtime.learners": self.num_learners or None}
        own |= {"runtime.env_runners": self.num_env_runners}
        own |= {"runtime.compile": self.compile, "runtime.cuda_graph": self.cuda_graph}
        own |= {
            "train.envs": self.num_envs_per_env_runner if self.num_envs_per_env_runner > 1 else None
        }
        if self.in_evaluation and not self.explore:
            own["eval.actions"] = "mode"
        given |= {key: value for key, value in own.items() if value is not None}
        return _resolved(card, json.dumps(given, default=_plain))

    def first_release_settings(self) -> dict[str, Any]:
        """The settings under which this config means what it meant in 0.1.0."""
        name = (self._card or "").strip().lower()
        then = DreamerWithAtc().earlier_defaults(self.preset, name, self._card)
        kept = {key: value for key, value in then.items() if self._card or key != "env.frames"}
        return kept | _checked(self.settings)

    def lasting_settings(self) -> dict[str, Any]:
        """With how the card and the preset have the agent learn, since those may change."""
        learning = self.dreamer.model_dump(mode="json", include={"model", "atc", "policy", "train"})
        return _checked(self.settings) | _checked(learning)

    @property
    def _card(self) -> str | None:
        return self.env if isinstance(self.env, str) and _is_card(self.env) else None

    def validate(self) -> None:
        if not (self.enable_rl_module_and_learner and self.enable_env_runner_and_connector_v2):
            raise InputError("Dreamer runs on RLlib's new API stack alone")
        if self.is_multi_agent or self.is_offline:
            raise InputError("Dreamer trains a single agent, online")
        if self.env is None and "env.entry_point" not in self.settings:
            raise InputError("Dreamer needs an environment. Call .environment(...)")
        if self.num_gpus:
            raise InputError(
                "RLlib's 'num_gpus' would leave Dreamer on the CPU. "
                "Use learners(num_gpus_per_learner=...)"
            )
        stock = AlgorithmConfig()
        for name in _UNREAD:
            if given_setting(self, name) != given_setting(stock, name):
                raise InputError(
                    f"Dreamer does not read RLlib's '{name}'. "
                    "Its own keys go in training(settings=...)"
                )
        foreign = self.dreamer.env.entry_point == FOREIGN_ENV
        for key in self.settings:
            if key.startswith("runtime."):
                raise InputError(
                    f"'{key}' is for the command line. Use env_runners(), learners() or training()"
                )
            if key.startswith("data.") or key == "init.run":
                raise InputError(f"'{key}' is for the command line")
            if foreign and key.startswith("env.") and key not in _WRAPPERS:
                raise InputError(f"'{key}' needs a card. Use environment(env_config=...)")
        # This uses up RLlib's warning, whose advice is the old API stack that is refused above.
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")
        super().validate()

    def get_default_learner_class(self) -> type:
        return DreamerLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=DreamerModule)

    def module_settings(self) -> dict[str, Any]:
        own = self.dreamer
        return {"agent": own.agent.model_dump(), "seed": own.seed, "path": own.env.path}


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Tune's `grid_search` is a mapping too, but stands for one value."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        is_argument = ARGUMENT.search(f"{prefix}{key}")  # whose own mappings stay whole
        nested = isinstance(value, Mapping) and "grid_search" not in value and not is_argument
        flat |= _dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each key in its one spelling, so that two sets of settings can be joined."""
    layer = make_layer(DreamerConfig, "settings", settings.items())
    return {".".join(key): value for key, value in layer.values.items()}


def _is_card(name: str) -> bool:
    return is_shipped(name) or name.lower().endswith((".yaml", ".yml"))


def _plain(value: Any) -> Any:
    """Tune's samples are NumPy scalars."""
    return value.item() if hasattr(value, "item") else str(value)


@lru_cache(maxsize=16)
def _resolved(card: str | None, settings: str) -> DreamerConfig:
    config = resolve(card, settings=json.loads(settings).items(), origin="settings")
    assert isinstance(config, DreamerConfig)
    return config
