"""The ball's table and pictures in the report."""

from collections.abc import Mapping

from swm_ray.report.analyses import Figure, Shown, sheet
from swm_ray.report.cells import INTERVALS, Contents, Numbers, estimate
from swm_ray.report.plots import COLOURS, drawn
from swm_ray.storage.finding import Finding


def ball_table(numbers: Numbers) -> Contents:
    probe = numbers["probe"]
    parts = {"error": "error in pixels", "r2_x": "R² of x", "r2_y": "R² of y"}
    controls = {
        "erased": "ball erased",
        "untrained": "untrained",
        "shuffled": "shuffled",
        "mean": "mean",
    }

    def row(label: str, own: Numbers, others: Mapping[str, Numbers], spec: str) -> list[str]:
        beside = ", ".join(f"{name} {one['value']:z{spec}}" for name, one in others.items())
        return [label, estimate(own, spec), beside]

    rows = [
        row(
            f"Probe: {label}",
            probe["latent"][key],
            {c: probe[n][key] for n, c in controls.items()},
            ".2f",
        )
        for key, label in parts.items()
    ]
    rows.append(row("Probe: gain over the erased ball", probe["gain_over"]["erased"], {}, ".2f"))
    for kind in ("reconstructed", "imagined"):
        own = numbers[kind]
        others = {
            "no ball": own["without_ball"],
            "shuffled": own["shuffled"],
            "other pixels": own["other"],
        }
        rows += [
            row(f"{kind.title()}: error on the ball", own["ball"], others, ".4f"),
            row(
                f"{kind.title()}: share recovered",
                own["recovered"],
                {"shuffled": own["recovered_shuffled"]},
                ".2f",
            ),
        ]
    rule = (
        f"A ridge probe reads the ball's centre from the latent state, in {numbers['frames']:,} "
        f"frames of {numbers['episodes']} new episodes. With the ball erased from the frames, it "
        "reads what the paddle and time give away. The share recovered is 1 for a perfect ball "
        f"and 0 for a perfect frame without one. {INTERVALS}"
    )
    return rule, ["Measure", "The model", "Controls"], rows


_MOST_POINTS = 600


def ball_pictures(finding: Finding) -> Shown:
    numbers, arrays = finding
    context = numbers["imagined"]["context"]
    caption = f"The last row sees the first {context} frames, and after them only the actions."
    yield sheet(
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
