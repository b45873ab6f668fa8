"""The table of Dreamer's one analysis."""

from collections.abc import Mapping

from swm_ray.report.inside.cells import INTERVALS, Contents, Numbers, estimate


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
