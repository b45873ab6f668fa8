"""What is checked before Ray starts, whatever the method."""

from contextlib import suppress
from typing import Any

from swm_ray.cluster.local import joins_cluster
from swm_ray.cluster.resources import Resources, this_machine
from swm_ray.config.components import import_from
from swm_ray.config.methods import find_method
from swm_ray.config.run import RunConfig
from swm_ray.engine.method import Forecast
from swm_ray.errors import InputError
from swm_ray.storage.run_folder import RunFolder


def fitted(config: RunConfig, run: RunFolder | None = None) -> RunConfig:
    """It may run the user's code, so it comes after the question of trust."""
    check_components(config)
    earlier = None
    with suppress(InputError):  # the stored config may be missing or damaged
        earlier = run and run.config()
    return find_method(config.method).fit(config, earlier)


def check_training(
    config: RunConfig, run: RunFolder | None = None, memo: dict[Any, Any] | None = None
) -> Forecast:
    check_components(config)
    return find_method(config.method).check(config, run, {} if memo is None else memo)


def check_evaluation(config: RunConfig, here: bool = True) -> None:
    """A dry run may be for another machine."""
    if here:
        check_machine(config)
    check_components(config)
    find_method(config.method).check_evaluation(config)


def check_machine(config: RunConfig) -> None:
    """A cluster's size is known only once it is joined."""
    if not joins_cluster():
        find_method(config.method).check_resources(Resources([this_machine()], config.runtime))


def check_components(config: RunConfig) -> None:
    """Shipped ones are left alone, because importing them may load torch."""
    import_from(config.env.path)
    for component in config.plug_ins():
        if not component.is_shipped or component.options:
            component.bind()
