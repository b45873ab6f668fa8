"""The settings that every run has, whatever its method."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from pydantic import Field

from swm_ray.config.analyses import PREFIXES
from swm_ray.config.common import EnvConfig, MachineConfig
from swm_ray.config.components import Component
from swm_ray.config.methods import method_component
from swm_ray.config.section import Format, Precision, Section, Seed, Text, Whole, Width


class EvalConfig(Section):
    episodes: Width = Field(10, description="Episodes at the end. More extend a run.")
    seed: Seed | None = Field(None, description="Seeds them. Null: the run's seed.")
    animations: Whole = Field(1, description="Episodes that the report animates.")


class RunConfig(Section):
    """A method's schema adds its own sections, and among them `eval` and `runtime`."""

    # Keys that came after 0.1.0, each with the value under which all works as it did without it.
    # That is its default too. At that value it enters no hash, so older runs keep their keys.
    added: ClassVar[Mapping[str, Any]] = {
        "env.action_bound": None,
        "env.fine_render": True,
        "env.goal_keys": False,
        "env.keep_aspect": False,
        "env.wrappers": [],
        "precision": "mixed",
    }
    # Sections that no weights depend on, so that they may change after training.
    revisable: ClassVar[tuple[str, ...]] = ("eval", "runtime")
    # Keys, or their beginnings, that change no stage's output.
    incidental: ClassVar[tuple[str, ...]] = (*PREFIXES, "runtime.", "env.path")

    format: Format = Field(1, description="Version of this layout of keys.")
    method: Text = Field(description="`swm`, `dreamer` or `module:Class`.")
    preset: Literal["smoke", "cpu", "paper"] = Field(
        "cpu", description="The preset that gives the defaults."
    )
    seed: Seed = Field(0, description="Seeds the data, the models and the evaluation.")
    precision: Precision = Field(
        "mixed",
        description="`mixed` uses bf16 on a GPU. On a CPU that supports it, so do Dreamer and "
        "the robust encoder's training.",
    )
    env: EnvConfig
    if TYPE_CHECKING:
        eval: EvalConfig = EvalConfig()
        runtime: MachineConfig = MachineConfig()

    @property
    def eval_seed(self) -> int:
        return self.seed if self.eval.seed is None else self.eval.seed

    def hashed_settings(self) -> dict[str, Any]:
        """All values under their dotted keys, but for added keys that leave things as they were."""
        added = self.added
        return {k: v for k, v in self.flat().items() if k not in added or v != added[k]}

    def plug_ins(self) -> Iterator[Component]:
        yield method_component(self.method)
        yield from super().plug_ins()

    def warnings(self, given: Iterable[str]) -> Iterator[str]:
        """About dotted keys that the user has set."""
        yield from ()


Config = TypeVar("Config", bound=RunConfig)
