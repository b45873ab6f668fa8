"""What a method tells the engine. All of it is settled before torch or Ray is loaded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from swm_ray.buckets.path import AnyPath
from swm_ray.config.run import RunConfig
from swm_ray.errors import InputError
from swm_ray.numerals import readable
from swm_ray.report.headline import Headline, return_headline
from swm_ray.storage.run_folder import RunFolder

if TYPE_CHECKING:
    import torch

    from swm_ray.cluster.resources import Resources
    from swm_ray.engine.context import Context
    from swm_ray.engine.keys import StageKeys
    from swm_ray.envs.factories import Env
    from swm_ray.export.graphs import Export
    from swm_ray.report.analyses import Shown
    from swm_ray.report.plots import Plot, Points
    from swm_ray.report.table import Table
    from swm_ray.storage.finding import Finding

Mode = Literal["max", "min"]
Measured = tuple[dict[str, float], dict[str, Any]]  # a stage's metrics and facts
Lines = list[tuple[str, str]]  # of a summary: a label and a sentence


class Ranking(NamedTuple):
    """The metric that ranks runs, and its better direction."""

    metric: str
    mode: Mode


class StageInput(NamedTuple):
    """Something that a stage reads, and that is neither a setting nor code."""

    label: str
    digest: Callable[[Any, RunFolder], str]  # from the config


@dataclass(frozen=True)
class Stage:
    name: str
    run: Callable[["Context"], Measured]
    needs: tuple[str, ...] = ()  # earlier stages whose outputs it builds on
    may_need: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)  # and when
    reads: tuple[str, ...] = ()  # keys or sections, apart from those of the stages that it needs
    ignores: tuple[str, ...] = ()  # keys among those that its output does not depend on
    budget: str | None = None  # the key whose increase extends it
    revision: int = 1  # raised by every change to its code that changes its output
    weights: str | None = None  # the bundle that it adds to the run folder
    cached: bool = False  # whether runs share its output
    input: StageInput | None = None
    wanted: Callable[[Any], bool] = lambda config: True
    metrics: Callable[[Any], Iterable[str]] = lambda config: ()  # that can rank a sweep
    # Curves that ASHA can judge a trial by, each with the key that switches it on, if any.
    curves: Mapping[str, str | None] = field(default_factory=dict)
    admit: Callable[[RunFolder, "StageKeys"], None] | None = None  # may refuse to carry a run on
    restore: Callable[["Context"], None] | None = None  # makes weights that need no training


class Forecast(NamedTuple):
    """What is known of a run before it starts."""

    ranking: Ranking
    metrics: Collection[str] = ()  # those that depend on the environment or the data
    disk: Mapping[str, int] = {}  # bytes, by store
    frames: Sequence[Any] = ()  # of one episode, which the report shows until there are results


class Analyst(ABC):
    """What `swm-ray analyse` does with a method's runs."""

    parts: ClassVar[Mapping[str, Sequence[str]]]  # in order, each with metrics that can rank runs

    @abstractmethod
    def settings(self, config: Any, part: str) -> dict[str, Any]:
        """Those that the part reads."""

    @abstractmethod
    def check(
        self, run: RunFolder, config: Any, parts: Sequence[str], base: AnyPath | None
    ) -> None:
        """Refuse a request, with or without a baseline run, that cannot be met."""

    @abstractmethod
    def find(
        self, context: "Context", parts: Sequence[str], base: AnyPath | None
    ) -> dict[str, AnyPath]:
        """The bundle of each part's `Finding`."""

    @abstractmethod
    def table(self, part: str, numbers: Mapping[str, Any]) -> "Table": ...

    @abstractmethod
    def pictures(self, part: str, finding: "Finding") -> "Shown": ...

    def metrics(self, config: Any, part: str) -> Iterable[str]:
        return (f"{part}/{name}" for name in self.parts[part])

    def baseline_name(self, config: Any, part: str, base: AnyPath) -> str | None:
        return None


class Method:
    """A schema and the stages that it sets. The last stage evaluates."""

    schema: ClassVar[type[RunConfig]]
    title: ClassVar[str] = ""  # in the report. By default the name that `train` was given
    ranking: ClassVar[Ranking] = Ranking("eval/return_mean", "max")
    default_env: ClassVar[str] = "wall"
    model_keys: ClassVar[tuple[str, ...]] = ("",)  # beginnings of those whose code `load` runs
    implied_keys: ClassVar[tuple[str, ...]] = ()  # which other keys may decide under a preset
    shaping_keys: ClassVar[tuple[str, ...]] = ()  # beginnings of those that `--init` must keep
    inherited_keys: ClassVar[tuple[str, ...]] = ()  # and of others that it takes over unless set
    templates: ClassVar[Path | None] = None  # a folder whose run.html joins the report

    @property
    def stages(self) -> Sequence[Stage]:
        """In order. A plain attribute does as well."""
        raise InputError(f"method: {type(self).__name__} needs `stages`")

    @property
    def analyst(self) -> Analyst | None:
        return None

    def preset(self, name: str) -> Mapping[str, Any]:
        """Settings above the schema's defaults."""
        return {}

    def preset_given(self, name: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """More of the preset, from the dotted keys that the card or the user has set."""
        return {}

    def earlier_defaults(self, preset: str, env: str, card: str | None) -> Mapping[str, Any]:
        """Where a default now differs from 0.1.0's, the value then. `env` is the `env.name`."""
        return {}

    def fit(self, config: Any, earlier: Any) -> Any:
        """With the settings that need a look at the episodes. `earlier` is the folder's config."""
        return config

    def make_env(self, config: Any, split: str = "train") -> "Env":
        """By default its observations have an `image`, and perhaps `proprio`."""
        from swm_ray.envs.loading import build_env

        return build_env(config.env)

    def check(self, config: Any, run: RunFolder | None, memo: dict[Any, Any]) -> Forecast:
        """Refuse what cannot be trained. A sweep's trials share `memo`, to try each thing once."""
        self.check_evaluation(config)
        return Forecast(self.ranking)

    def check_evaluation(self, config: Any) -> None:
        from swm_ray.envs.checks import tried

        if config.env.entry_point:
            with tried(config, self.make_env) as env:
                env.reset(seed=0)

    def check_resources(self, resources: "Resources") -> None:
        """Refuse `runtime` settings that the nodes cannot meet."""

    def download(self, configs: Sequence[Any]) -> None:
        """Fetch what a sweep's trials share, so that a failure shows once, and before them."""

    def can_load(self, run: RunFolder) -> bool:
        """Whether `load` has anything to give for a run that has not finished training."""
        return False

    def load(self, run: RunFolder, config: Any, device: "torch.device") -> Any:
        """What `swm_ray.load` returns."""
        raise InputError(f"{run.path}: its method, {config.method}, has no `load`")

    def export(self, run: RunFolder, config: Any) -> "Export":
        """What `swm-ray export` writes."""
        raise InputError(f"{run.path}: its method, {config.method}, has no `export`")

    def summary(self, metrics: Mapping[str, float], config: Any) -> Lines:
        return [(name, readable(value)) for name, value in metrics.items()]

    def headline(self, metrics: Mapping[str, float], config: Any) -> Headline:
        """What a finished run's report opens with."""
        return return_headline(metrics, self.ranking.metric)

    def plots(
        self, curves: Mapping[str, "Points"], metrics: Mapping[str, float]
    ) -> dict[str, list["Plot"]]:
        """Under their headings."""
        from swm_ray.report.plots import Plot

        return {"Training": [Plot(name, "steps", {name: one}) for name, one in curves.items()]}
