"""The arrays of each analysis as rows of frames and as plots."""

from collections.abc import Callable

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import binary_dilation

from swm_ray.report.analyses import Figure, Shown, Widget, sheet
from swm_ray.report.cells import SPACES
from swm_ray.report.plots import COLOURS, Plot, draw, drawn
from swm_ray.storage.finding import Finding
from swm_ray.swm.interpret.page.atlas import atlas_of
from swm_ray.swm.interpret.page.tables import EDITS, MAPS

_HEAT_SHARE = 0.55


def pictures_of(part: str, finding: Finding) -> Shown:
    return _PICTURES[part](finding) if part in _PICTURES else iter(())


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
            yield sheet(caption, {"Frame": arrays["frames"], **rows})


def _ssim(finding: Finding) -> Shown:
    numbers, arrays = finding
    for number in range(len(arrays["rollouts/true"])):
        rows = {
            name: arrays[key][number]
            for name in ("true", *SPACES)
            if (key := f"rollouts/{name}") in arrays
        }
        yield sheet(
            "An open-loop rollout: after the first frame, the model gets only the actions.", rows
        )
    for key in sorted(name for name in arrays if name.startswith("plans/")):
        _, task, space = key.split("/")
        caption = f"Task {task} under the {space} model, with the goal last."
        yield sheet(caption, dict(zip(("executed", "imagined"), arrays[key], strict=True)))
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
            yield sheet(
                f"Frames decoded from the {space} features.", {"true": arrays["true"], **rows}
            )


def _shifts(finding: Finding) -> Shown:
    yield sheet(f"The looks: {', '.join(finding.numbers['looks'])}.", {"": finding.arrays["looks"]})


_PICTURES: dict[str, Callable[[Finding], Shown]] = {
    "iou": _iou,
    "ssim": _ssim,
    "overlap": _overlap,
    "interventions": _interventions,
    "shifts": _shifts,
    "atlas": lambda finding: iter([Widget("atlas.html", atlas_of(finding))]),
}
