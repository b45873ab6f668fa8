"""From a list of charts to the plots for which a run has the curves."""

from collections.abc import Iterator, Mapping

from swm_ray.report.plots import Plot, Points

Chart = tuple[str, str, dict[str, str]]  # title, scale, and the metric behind each label


def plots_of(charts: list[Chart], unit: str, curves: Mapping[str, Points]) -> Iterator[Plot]:
    for title, scale, names in charts:
        if lines := {label: curves[name] for label, name in names.items() if name in curves}:
            yield Plot(title, unit, lines, scale)
