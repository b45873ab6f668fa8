"""The arrays of each analysis as rows of frames and as plots."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import binary_dilation

from swm_ray.analysis.inside.finding import Finding
from swm_ray.report.frames import strip
from swm_ray.report.inside.cells import SPACES
from swm_ray.report.inside.tables import EDITS, MAPS
from swm_ray.report.plots import COLOURS, Plot, draw, drawn

_HEAT_SHARE = 0.55
_MOST_POINTS = 600


class Sheet(NamedTuple):
    caption: str
    rows: list[tuple[str, bytes]]  # a label, and a WebP of frames side by side


class Figure(NamedTuple):
    title: str
    svg: bytes


Shown = Iterator[Sheet | Figure]


def pictures_of(part: str, finding: Finding) -> list[Sheet | Figure]:
    return list(_PICTURES[part](finding)) if finding.arrays and part in _PICTURES else []


def _sheet(caption: str, rows: dict[str, Sequence[NDArray] | NDArray]) -> Sheet:
    return Sheet(caption, [(label, strip(list(frames))) for label, frames in rows.items()])


def _iou(finding: Finding) -> Shown:
    arrays = finding.arrays
    masks = arrays.get("masks")

    def overlay(number: int, heat: NDArray[np.uint8]) -> NDArray[np.uint8]:
        grey = Image.fromarray(arrays["frames"][number]).convert("L").resize(heat.shape)
        colours = colormaps["inferno"](heat, bytes=True)[..., :3]
        mixed = _HEAT_SHARE * colours + (1 - _HEAT_SHARE) * np.array(grey)[..., None]
        if masks is not None:
            mixed[binary_dilation(masks[number]) & ~masks[number]] = (0, 255, 255)
        return mixed.astype(np.uint8)

    outlined = "" if masks is None else " The masks are outlined."
    for space in SPACES:
        rows = {
            label: [overlay(*pair) for pair in enumerate(arrays[key])]
            for kind, label in MAPS.items()
            if (key := f"{kind}/{space}") in arrays
        }
        if rows:
            caption = f"Heat maps of the {space} features. Bright is high.{outlined}"
            yield _sheet(caption, {"Frame": arrays["frames"], **rows})


def _ssim(finding: Finding) -> Shown:
    numbers, arrays = finding
    for number in range(len(arrays["rollouts/true"])):
        rows = {
            name: arrays[key][number]
            for name in ("true", *SPACES)
            if (key := f"rollouts/{name}") in arrays
        }
        yield _sheet(
            "An open-loop rollout: after the first frame, the model gets only the actions.", rows
        )
    for key in sorted(name for name in arrays if name.startswith("plans/")):
        _, task, space = key.split("/")
        caption = f"Task {task} under the {space} model, with the goal last."
        yield _sheet(caption, dict(zip(("executed", "imagined"), arrays[key], strict=True)))
    lines = {
        name.replace("_", " "): list(enumerate(own, 1))
        for name, own in numbers["psnr"]["by_step"].items()
    }
    plot = Plot("PSNR of rollouts", "model steps", lines)
    yield Figure(plot.title, draw(plot))


def _overlap(finding: Finding) -> Shown:
    for space, frequencies in finding.arrays.items():
        for order, values in (
            ("channel", frequencies),
            ("channels by rank", -np.sort(-frequencies)),
        ):
            title = f"Overlap frequency, {space}"
            with drawn(title, order) as (axes, file):
                edges = np.arange(len(values) + 1)
                axes.stairs(
                    values, edges, fill=True, color=COLOURS[SPACES.index(space)], antialiased=False
                )
                axes.set_ylim(0, 1.03)
            yield Figure(title, file.getvalue())


def _interventions(finding: Finding) -> Shown:
    arrays = finding.arrays
    for space in SPACES:
        if f"{space}/none" in arrays:
            rows = {label: arrays[f"{space}/{kind}"] for kind, label in EDITS.items()}
            yield _sheet(
                f"Frames decoded from the {space} features.", {"true": arrays["true"], **rows}
            )


def _shifts(finding: Finding) -> Shown:
    yield _sheet(
        f"The looks: {', '.join(finding.numbers['looks'])}.", {"": finding.arrays["looks"]}
    )


def _ball(finding: Finding) -> Shown:
    numbers, arrays = finding
    context = numbers["imagined"]["context"]
    caption = f"The last row sees the first {context} frames, and after them only the actions."
    yield _sheet(
        caption, dict(zip(("true", "reconstructed", "imagined"), arrays["strip"], strict=True))
    )
    some = slice(None, None, 1 + len(arrays["true"]) // _MOST_POINTS)
    for axis, true, probed in zip(
        "xy", arrays["true"][some].T, arrays["probed"][some].T, strict=True
    ):
        with drawn(title := f"Probed {axis} of the ball", f"true {axis}, in pixels") as (
            axes,
            file,
        ):
            axes.plot(true, probed, ".", color=COLOURS[0], alpha=0.3, ms=4)
            axes.plot(*[(true.min(), true.max())] * 2, color=COLOURS[-1], lw=1)
        yield Figure(title, file.getvalue())


_PICTURES: dict[str, Callable[[Finding], Shown]] = {
    "iou": _iou,
    "ssim": _ssim,
    "overlap": _overlap,
    "interventions": _interventions,
    "shifts": _shifts,
    "ball": _ball,
}
