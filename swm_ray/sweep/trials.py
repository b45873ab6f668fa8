"""From a spec and a command line to trials, each with a checked config."""

import json
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from swm_ray.buckets.path import AnyPath
from swm_ray.config.cards import is_shipped
from swm_ray.config.layers import COMMAND_LINE, make_layer, merge
from swm_ray.config.methods import find_method
from swm_ray.config.resolve import Settings, keys_in, resolve
from swm_ray.config.run import RunConfig
from swm_ray.config.section import plain_name, takes_whole_numbers
from swm_ray.config.variables import hide_in_settings
from swm_ray.engine.checks import as_first_release
from swm_ray.engine.keys import StageKeys, stages_of
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.log import notice
from swm_ray.seeds import derive_seed
from swm_ray.sweep.specs import MAX_TRIALS, Range, Spec

Point = dict[str, Any]

_LONGEST_NAME = 100
_REDRAWS = 1000
_MISFITS = 50
_OWN_PLACES = {"seed": "seeds", "method": "method", "preset": "preset", "format": "format"}


class Trial(NamedTuple):
    name: str
    settings: Point  # the swept keys
    config: RunConfig


class Span(NamedTuple):
    """A range of numbers to search."""

    low: float
    high: float
    log: bool
    whole: bool

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.whole else math.inf

    @property
    def ends(self) -> list[float]:
        return [self.rounded(self.low), self.rounded(self.high)]

    def rounded(self, value: float) -> float:
        """To three digits, so that names and tables show the very value that ran."""
        value = min(max(value if self.whole else float(f"{value:.3g}"), self.low), self.high)
        return round(value) if self.whole else value

    def draw(self, rng: random.Random) -> float:
        low, high = (self.low - 0.5, self.high + 0.5) if self.whole else (self.low, self.high)
        if self.log:
            return self.rounded(math.exp(rng.uniform(math.log(low), math.log(high))))
        return self.rounded(rng.uniform(low, high))


class Design:
    """Every point of the grid, variants and search runs on every environment with every seed.

    A swept key that the command line sets keeps that one value.
    """

    def __init__(
        self,
        path: AnyPath,
        spec: Spec,
        file: AnyPath | None,
        overrides: Settings,
        vet: Callable[[RunConfig], RunConfig] = lambda config: config,
    ) -> None:
        self.spec, self._file, self._source, self._vet = spec, file, str(path), vet
        self.first_release = False  # whether 0.1.0 began a trial in the sweep's folder
        self._cards: dict[str, str | None] = {}  # by env.name
        beside = (path.parent / name for name in spec.env)
        self._envs: list[str | None] = [
            str(card) if not is_shipped(name) and card.is_file() else name
            for name, card in zip(spec.env, beside, strict=True)
        ]
        self._envs = self._envs or [None]
        chosen = {"method": spec.method, "preset": spec.preset}
        self._base = {key: value for key, value in chosen.items() if value}
        self.method = self._base["method"] = resolve(self._envs[0], file, self._base.items()).method
        given = self._dotted(overrides, COMMAND_LINE)
        self._fixed = self._dotted(spec.settings.items()) | given
        self._origin = f"{path}, or the command line" if given else str(path)
        self._grid = {
            key: [given[key]] if key in given else self._listed(key, values)
            for key, values in self._dotted(spec.grid.items()).items()
        }
        self.space = {
            key: [given[key]] if key in given else self._dimension(key, values)
            for key, values in self._dotted(spec.search.space.items()).items()
        }
        variants = [self._dotted(variant.items()) for variant in spec.variants]
        self._variants = [
            variant
            for variant in variants
            if all(_same(variant[key], given[key]) for key in variant.keys() & given.keys())
        ] or ([] if variants else [{}])
        self._check_shape(variants, given)

    @property
    def samples(self) -> int:
        """Fewer than the spec's if its space holds fewer points."""
        sizes = (
            dimension.size if isinstance(dimension, Span) else len(dimension)
            for dimension in self.space.values()
        )
        return int(min(self.spec.search.samples, math.prod(sizes)))

    @property
    def per_sample(self) -> int:
        parts = (*self._grid.values(), self._variants, self._envs, self.spec.seeds)
        return math.prod(map(len, parts))

    @property
    def adaptive(self) -> bool:
        return self.spec.search.algorithm == "optuna"

    def trials(self) -> list[Trial]:
        """All of them. For an adaptive search, those of its space's extremes, as a check.

        Trials that share a model would wait for each other, so one for each model comes first.
        """
        rng = random.Random(derive_seed(self.spec.search.seed, "extremes"))
        trials = [trial for end in self._ends() for trial in self._fitting(end, rng, set())]
        if not self.adaptive:
            rng, taken = random.Random(derive_seed(self.spec.search.seed, "search")), set[str]()
            trials = [t for _ in range(self.samples) for t in self._fitting({}, rng, taken)]
        users, turns = Counter[str](), {}
        for name, _, config in trials:
            users[model := StageKeys(config, {}).output(stages_of(config)[-2])] += 1
            turns[name] = self.spec.seeds.index(config.seed), users[model]
        return sorted(trials, key=lambda trial: turns[trial.name])

    def trials_of(self, sample: Point) -> list[Trial]:
        trials: dict[str, Trial] = {}
        seen = set()
        for env, variant, values in product(
            self._envs, self._variants, product(*self._grid.values())
        ):
            point = variant | dict(zip(self._grid, values, strict=True)) | sample
            settings = self._base | self._fixed | point
            config = self._vet(resolve(env, self._file, settings.items(), self._origin, point))
            flat, self._cards[config.env.name] = config.flat(), env
            point = {key: flat.get(key, value) for key, value in point.items()}
            names = {seed: _name(config.env.name, point, seed) for seed in self.spec.seeds}
            if repeated := trials.keys() & names.values():
                raise InputError(
                    f"{self._source}: two trials are both '{min(repeated)}'. Drop the repeated "
                    "value, or give each card an env.name of its own"
                )
            if (identity := digest(flat)) not in seen:  # a pinned key can make two variants one
                seen.add(identity)
                for seed, name in names.items():
                    trials[name] = Trial(name, point, config.model_copy(update={"seed": seed}))
        return [*map(self.as_begun, trials.values())]

    def as_begun(self, trial: Trial) -> Trial:
        """So that all trials of a sweep that 0.1.0 began stay comparable."""
        if not self.first_release:
            return trial
        given = [*trial.settings, *self._fixed, *keys_in(self._file, type(trial.config))]
        card = self._cards[trial.config.env.name]
        return trial._replace(config=as_first_release(trial.config, given, card))

    def draw(self, rng: random.Random) -> Point:
        space = sorted(self.space.items())
        return {
            key: dimension.draw(rng) if isinstance(dimension, Span) else rng.choice(dimension)
            for key, dimension in space
        }

    def _fitting(self, fixed: Point, rng: random.Random, taken: set[str]) -> list[Trial]:
        """The trials of a new point whose values fit together. None if the space is used up."""
        refusals = []
        for _ in range(_REDRAWS):
            if (text := json.dumps(point := self.draw(rng) | fixed)) not in taken:
                taken.add(text)
                try:
                    return self.trials_of(point)
                except InputError as error:
                    refusals.append(error)
            if len(refusals) == _MISFITS:
                break
        if refusals and len(refusals) == len(taken):
            with_it = "".join(
                f"{self._source}: with {k}={v} of the search: " for k, v in fixed.items()
            )
            raise InputError(f"{with_it}{refusals[0]}")
        return []

    def _ends(self) -> Iterator[Point]:
        for key, dimension in self.space.items():
            values = dimension.ends if isinstance(dimension, Span) else dimension
            yield from ({key: value} for value in values)

    def _dotted(self, pairs: Iterable[tuple[str, Any]], source: str | None = None) -> Point:
        source, pairs = source or self._source, list(pairs)
        for key, _ in pairs:
            if (name := key.strip().lower()) in _OWN_PLACES or (
                name == "env" and not isinstance(dict(pairs)[key], Mapping)
            ):
                flag = f"--{name}" if source == COMMAND_LINE else f"'{_OWN_PLACES.get(name, name)}'"
                raise InputError(f"{source}: '{name}' is not set that way in a sweep. Use {flag}")
        layer = make_layer(find_method(self.method).schema, source, pairs)
        return hide_in_settings({".".join(key): value for key, value in layer.values.items()})

    def _listed(self, key: str, values: Any) -> list[Any]:
        if not (isinstance(values, list) and values):
            raise InputError(
                f"{self._source}: '{key}' is {values!r}, but should be a list of values, as in "
                "[1, 2]. A single value belongs under 'settings'"
            )
        return values

    def _dimension(self, key: str, values: Any) -> list[Any] | Span:
        if not isinstance(values, Mapping):
            return self._listed(key, values)
        where = f"{self._source}: the range of '{key}'"
        try:
            span = merge(Range, [make_layer(Range, "", values.items())])
        except InputError as error:
            raise InputError(f"{where}: {str(error).lstrip(': ')}") from None
        whole = takes_whole_numbers(find_method(self.method).schema, key)
        if whole is None:  # an environment's own argument
            whole = all(isinstance(v, int) for v in values.values())
        if whole and not (span.low.is_integer() and span.high.is_integer()):
            raise InputError(f"{where} needs whole numbers")
        return Span(span.low, span.high, span.log, whole)

    def _check_shape(self, variants: list[Point], given: Point) -> None:
        varied = {key for variant in variants for key in variant}
        parts = {"grid": set(self._grid), "search.space": set(self.space), "variants": varied}
        for (one, keys), (other, others) in product(parts.items(), repeat=2):
            if one < other and (both := sorted(keys & others)):
                raise InputError(
                    f"{self._source}: '{both[0]}' is under both '{one}' and '{other}'. Keep one"
                )
        if not self._variants:
            raise InputError(f"{self._source}: no variant agrees with the command line's settings")
        for key in sorted(given.keys() & (varied | parts["grid"] | parts["search.space"])):
            notice(f"{key} is {given[key]} in every trial, as the command line says")
        if (count := self.samples * self.per_sample) > MAX_TRIALS:
            raise InputError(
                f"{self._source}: makes {count:,} trials, and the limit is {MAX_TRIALS:,}. "
                "Split the sweep, or draw from it with 'search'"
            )


def _same(one: Any, other: Any) -> bool:
    return str(one).strip().lower() == str(other).strip().lower()


def _name(env: str, point: Point, seed: int) -> str:
    """A folder's name that stays the same when the sweep grows."""
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in sorted(point.items())}
    plain = {key: plain_name(text).replace(" ", "_") for key, text in texts.items()}
    parts = [f"{plain_name(key)}={text}" for key, text in plain.items()]
    name = "-".join([plain_name(env).replace(" ", "_"), *parts])
    if plain != texts or len(name.encode()) > _LONGEST_NAME:
        name = f"{name.encode()[:_LONGEST_NAME].decode(errors='ignore')}-{digest(point)[:6]}"
    return f"{name}-seed={seed}"
