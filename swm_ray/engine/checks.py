"""What is checked before Ray starts, whatever the method."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from swm_ray.cluster.local import joins_cluster
from swm_ray.cluster.resources import Resources, this_machine
from swm_ray.config.components import import_from
from swm_ray.config.methods import find_method
from swm_ray.config.resolve import revised_section
from swm_ray.config.run import RunConfig
from swm_ray.config.trust import require_trust
from swm_ray.engine.init import check_start, starting_run
from swm_ray.engine.method import Forecast
from swm_ray.errors import InputError
from swm_ray.log import notice
from swm_ray.storage.run_folder import RunFolder


def fitted(
    config: RunConfig,
    run: RunFolder | None = None,
    given: Collection[str] = (),
    card: str | None = None,
) -> RunConfig:
    """It may run the user's code, so it comes after the question of trust."""
    method, earlier = find_method(config.method), None
    with suppress(InputError):  # the stored config may be missing or damaged
        earlier = run and run.config()
    if start := starting_run(config, run):
        config = require_trust(config, start.config_path)
    check_components(config)
    if run and earlier and run.first_release:
        before, now = earlier.flat(), config.flat()
        then = as_first_release(config, given, card).flat()
        kept = [(k, v) for k, v in then.items() if before.get(k) == v != now[k]]
        if kept:
            notice(f"{run.path}: keeps the defaults of 0.1.0, which began it")
            config = revised_section(config, "the run", kept)
    return method.fit(config, earlier)


def as_first_release(config: RunConfig, given: Collection[str], card: str | None) -> RunConfig:
    """With the defaults of 0.1.0, for the keys that the user did not give."""
    defaults = find_method(config.method).earlier_defaults(config.preset, config.env.name, card)
    kept = [(key, value) for key, value in defaults.items() if key not in given]
    return revised_section(config, "the run", kept) if kept else config


def check_training(
    config: RunConfig, run: RunFolder | None = None, memo: dict[Any, Any] | None = None
) -> Forecast:
    check_components(config)
    check_start(config, run)
    return find_method(config.method).check(config, run, {} if memo is None else memo)


def check_evaluation(config: RunConfig, here: bool = True) -> None:
    """A dry run may be for another machine."""
    if here:
        check_machine(config)
    check_components(config)
    find_method(config.method).check_evaluation(config)


def check_machine(config: RunConfig) -> None:
    """A cluster's size is known only once it is joined."""
    if config.runtime.device == "mps":
        from swm_ray.training.precision import choose_device

        choose_device("mps", "runtime.device")
        notice("warning: runtime.device=mps is untried. If a stage fails on it, use 'cpu'")
    if not joins_cluster():
        find_method(config.method).check_resources(Resources([this_machine()], config.runtime))


def check_components(config: RunConfig) -> None:
    """Shipped ones are left alone, because importing them may load torch."""
    import_from(config.env.path)
    for component in config.plug_ins():
        if not component.is_shipped or component.options:
            component.bind()
