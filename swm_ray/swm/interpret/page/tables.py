"""The numbers of analysis.json as tables, each with the rule behind it."""

from collections.abc import Callable

from swm_ray.log import counted
from swm_ray.report.analyses import table_of
from swm_ray.report.cells import (
    INTERVALS,
    SPACES,
    WILSON,
    Contents,
    Numbers,
    both,
    each,
    measured,
    number,
    planning,
)
from swm_ray.report.table import ABSENT, Table

TITLES = {
    "probes": "Probes",
    "iou": "Attribution",
    "ssim": "Decoded frames",
    "overlap": "Overlap",
    "atlas": "Feature atlas",
    "interventions": "Interventions",
    "shifts": "Shifts",
}
MAPS = {"grad_cam": "Grad-CAM", "mt_cam": "MT-CAM", "dynamics": "Dynamics (MC)"}
DIRECTIONS = {
    "sparse": "Sparse units",
    "thinned": "Thinned channels",
    "dense": "Dense channels",
    "pca": "PCA directions",
    "random": "Random directions",
}
EDITS = {
    "none": "no change",
    "zero_chosen": "chosen, zeroed",
    "zero_random": "random, zeroed",
    "mean_chosen": "chosen, mean",
    "mean_random": "random, mean",
    "clamp_chosen": "chosen, clamped",
    "clamp_random": "random, clamped",
}


def table(part: str, numbers: Numbers) -> Table:
    return table_of(TITLES[part], _TABLES[part], numbers)


def _probes(numbers: Numbers) -> Contents:
    rows = [
        [
            target,
            *both(own, ".3f"),
            number(own["majority"]["value"], ".3f"),
            each(own, "shuffled", ".3f"),
        ]
        for target, own in measured(numbers)
    ]
    rule = (
        "Held-out accuracy of a linear map from one frame. Goal: in which of 8 directions the "
        "clip ends. Action: the next one's direction, or a stop. Region: the position's direction "
        f"from the middle, which alone the frame shows outright. {INTERVALS}"
    )
    return rule, ["Label", *_BOTH, "Majority class", "Shuffled labels"], rows


def _iou(numbers: Numbers) -> Contents:
    rows = [
        [
            MAPS[kind],
            *both(own, ".4f"),
            each(own, "chance", ".4f"),
            each(own, "blank", ".0%"),
            each(own, "peak", ".2f"),
            each(own, "peak_chance", ".2f"),
        ]
        for kind, own in measured(numbers, *MAPS)
    ]
    rule = (
        f"IoU of each map, cut at {numbers['threshold']:g} of its range, with the masks of "
        f"{' and '.join(numbers['objects'])}, over {numbers['frames']} held-out frames. Chance is "
        "its IoU with another frame's masks. The masks themselves, reduced to a map of patches, "
        f"score {numbers['masks_at_patch_size']:.4f}. Of the maps that are not blank, the last "
        f"columns count those whose peak patch holds an object. {INTERVALS}"
    )
    return rule, ["Map", *_BOTH, "Chance", "Blank maps", "Peak on object", "Chance"], rows


def _ssim(numbers: Numbers) -> Contents:
    specs = {"ssim": ".4f", "psnr": ".1f", "lpips": ".4f"}
    rows = [
        [
            f"{score.upper()}, {kind}",
            *both(own[kind], specs[score]),
            number(own["mean_frame"], specs[score]),
            number(own["no_change"] if kind == "rollout" else None, specs[score]),
            each(own[kind], "shuffled", specs[score]),
        ]
        for score, own in measured(numbers, *specs)
        for kind in ("reconstruction", "rollout")
    ]
    rule = (
        f"{numbers['windows']} held-out frames of {numbers['image_size']} pixels a side, decoded "
        f"from their own features and after an open-loop rollout of {numbers['horizon']} model "
        f"steps. Only for LPIPS is lower better. {INTERVALS}"
    )
    return rule, ["Score", *_BOTH, "Mean frame", "No change", "Another frame"], rows


def _overlap(numbers: Numbers) -> Contents:
    rows = [
        [
            space,
            *(number(own[key], ".2f") for key in ("share", "shuffled", "chance")),
            f"{own['channels_for_half']} of {own['channels']}",
        ]
        for space, own in measured(numbers, *SPACES)
    ]
    rule = (
        f"The share of a patch's {numbers['top_k']} strongest channels that are also among its "
        f"prediction's, over {numbers['frames']} held-out frames."
    )
    header = ["Space", "Overlap", "With another frame", "Chance", "Channels for half of it"]
    return rule, header, rows


def _atlas(numbers: Numbers) -> Contents:
    def scores(own: Numbers, name: str) -> list[str]:
        if "mean" not in own.get(name, ()):
            return [ABSENT] * 2
        pairs = (own[name], own[name]["shuffled"])
        return [f"{one['mean']:.2f} / {one['best']:.2f}" for one in pairs]

    names = ("explained", "selectivity", "place")
    rows = [
        [
            DIRECTIONS[kind],
            f"{own['live']} of {own['directions']}",
            *(cell for name in names for cell in scores(own, name)),
        ]
        for kind, own in measured(numbers, *DIRECTIONS)
    ]
    rule = (
        "Explained: the share of a direction's variance that its best variable accounts for, over "
        f"{numbers['frames']} held-out frames. Selectivity: the lead over its second best. Place: "
        "the share that the position accounts for. Each is a mean over the live directions, and "
        "over their best 5%. A unit that rarely fires scores lower on all three measures. So the "
        "fair baseline is the thinned channels, which are masked until they fire equally rarely."
    )
    if latent := numbers.get("latent"):
        rule += (
            f" A typical number of the compact latent takes half of its input from "
            f"{latent['units_for_half']:.0f} of the {latent['units']} units."
        )
    return (
        rule,
        ["Directions", "Live", *(cell for name in names for cell in (name.title(), "Shuffled"))],
        rows,
    )


def _interventions(numbers: Numbers) -> Contents:
    changes = ("variance_share", "frame_change", "prediction_change")
    spaces = dict(measured(numbers, *SPACES))
    rows = [
        [
            space,
            label,
            *(number(own[kind][key], ".3f") for key in changes),
            *planning(own[kind]["planning"]),
        ]
        for space, own in spaces.items()
        for kind, label in EDITS.items()
    ]
    chosen = " ".join(
        f"Chosen in {space}: {len(own['units'])} that {own['rule']}."
        for space, own in spaces.items()
    )
    rule = (
        f"{chosen} A clamp holds a unit {numbers['level']:g} standard deviations above its mean. "
        f"Changes are squared, and 1 is as much as two unrelated frames differ. "
        f"Planner: {numbers['planner']}. {WILSON}"
    )
    header = ["Model", "Units", "Their variance", "Frame change", "Prediction change"]
    return rule, [*header, "Success", "Distance"], rows


def _shifts(numbers: Numbers) -> Contents:
    spaces = dict(measured(numbers, *SPACES))
    rows = [
        [
            look,
            space,
            *planning(own["looks"][look]["all_units"]),
            *planning(own["looks"][look]["moved_units"]),
        ]
        for look in numbers["looks"]
        for space, own in spaces.items()
    ]
    kept = " and ".join(
        f"{o['moved_units']} of {o['units']} {space}" for space, o in spaces.items()
    )
    plain = next(iter(spaces.values()))["looks"]["none"]["all_units"]
    solve = f"solve {plain['random_success_rate']:.2f}, and " if "success_rate" in plain else ""
    rule = (
        f"The same {counted(plain['tasks'], 'task')} under each look, goal image included. The "
        f"last columns keep in the cost only the units that actions move: {kept}. Random actions "
        f"{solve}end at a distance of {plain['random_distance']:.3g}. "
        f"Planner: {numbers['planner']}. {WILSON}"
    )
    return rule, ["Look", "Model", "Success", "Distance", "Moved units: success", "Distance"], rows


_BOTH = ("Sparse", "Dense", "Sparse minus dense")
_TABLES: dict[str, Callable[[Numbers], Contents]] = {
    "probes": _probes,
    "iou": _iou,
    "ssim": _ssim,
    "overlap": _overlap,
    "atlas": _atlas,
    "interventions": _interventions,
    "shifts": _shifts,
}
