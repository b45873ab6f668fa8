"""`python tests/freeze.py` stores a tiny sample of every format as tests/frozen/VERSION.tar.xz.

Run it last before a release. A released version's archive is never made again: every later
release must go on opening and resuming it.
"""

import json
import os
import socket
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from packaging.version import Version

FOLDER = Path(__file__).resolve().with_name("frozen")
CHECKOUT = FOLDER.parents[1]
RELEASES = sorted(
    (path.name.removesuffix(".tar.xz") for path in FOLDER.glob("*.tar.xz")), key=Version
)

_SWM = """data.frame_stride=5 data.holdout=0.25 sae.steps=6 dynamics.steps=6 dynamics.width=8
dynamics.head_width=4 dynamics.mlp_width=8 route.landmarks=6 route.components=8 route.width=4
eval.episodes=2 eval.animations=0""".split()  # noqa: SIM905
_COMPACT = """dynamics.model=compact planner.cost=nearest data.rounds=1 data.episodes=8 sae.steps=6
robust.enabled=true robust.looks=1 robust.components=8 robust.patch_width=8 robust.blocks=1
compress.width=4 compress.components=8 compress.patch_width=8 compress.points=2 compress.hidden=8
proposal.hidden=8 proposal.blocks=1 subgoals.hidden=8 subgoals.blocks=1 dynamics.width=8
compress.steps=6 robust.steps=6 proposal.steps=6 subgoals.steps=6 dynamics.steps=6
planner.proposal=learned planner.subgoals=true route.landmarks=6 route.components=8 route.width=4
rounds.steps=2 rounds.compress_steps=2 eval.episodes=2 eval.animations=0""".split()  # noqa: SIM905
_ANALYSE = """--only overlap,ssim analysis.ssim.windows=1 decoder.image_size=16 decoder.channels=2
decoder.block_channels=2 decoder.steps=4""".split()  # noqa: SIM905
_DREAMER = {
    "model": {"recurrent": 4, "latents": 2, "classes": 2, "units": 4, "cnn_depth": 1, "bins": 5},
    "atc": {"projection": 2, "predictor": 2},
    "train": {"steps": 1100, "prefill": 1050},  # so that the replay has a full chunk
    "eval": {"episodes": 2, "animations": 0},
}
# Pages and pictures are only ever written, and would be most of the archive.
_EMPTIED = (".html", ".png", ".webp", ".svg", ".pdf")
_LEFT_OUT = (".lock", ".locks", "logs", "comparison")
_KEPT = """dataset swm swm_cache compact/run compact/swm_cache dreamer sweep compared
outputs.json added.json""".split()  # noqa: SIM905


def outputs(root):
    """What the Python API gives for the samples."""
    import torch

    import swm_ray
    from swm_ray.data.dataset import Dataset

    on_cpu = {"device": "cpu"}
    episode = Dataset.open(root / "dataset").store.excerpt(1)
    frames = np.stack(list(episode.frames))[[0, -1]]
    model = swm_ray.load(root / "swm", runtime=on_cpu)
    agent, env = swm_ray.load(root / "dreamer", runtime=on_cpu), swm_ray.make_env(root / "dreamer")
    observation, actions = env.reset(seed=0)[0], []
    agent.reset(0)
    for _ in range(4):
        actions.append(agent.act(observation))
        observation = env.step(actions[-1])[0]
    found = {
        "frames": frames.mean(axis=(1, 2)),
        "recorded_actions": episode.actions[:4],
        "features": model.features(frames)[:, :, :8],
        "codes": model.encode(frames).to_dense()[:, 0],
        "waypoints": model.waypoints(*frames).sum(axis=(1, 2, 3)),
        "decoded": model.decode(model.encode(frames)).mean(axis=(1, 2)) / 255,
        "plan": model.plan(*frames),
        "actions": actions,
    }
    if (root / "compact").exists():  # 0.1.0 had no such model
        compact = swm_ray.load(root / "compact/run", runtime=on_cpu)
        latent = compact.latent(frames[0])
        found["latent"] = latent
        found["rollout"] = compact.rollout(latent, torch.full((1, 10, 2), 0.5)).detach()
        found["compact_plan"] = compact.plan(*frames)
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def _record_wall(folder):
    import swm_ray

    env, rng = swm_ray.make_env("wall"), np.random.default_rng(0)
    folder.mkdir()
    for seed in range(8):
        actions = np.float32(rng.uniform(-1, 1, (5, 2))).repeat(5, axis=0)
        seen = [env.reset(seed=seed), *(env.step(action) for action in actions)]
        images = [step[0]["image"][::7, ::7] for step in seen]
        states = [step[-1]["state"] for step in seen]
        np.savez(folder / f"{seed}.npz", image=images, action=actions, state=states)


def _make():
    """In the current folder, and under relative names, which the samples then hold."""
    from toy_backbone import write_tiny_backbone

    from swm_ray.cli.main import main
    from swm_ray.cluster.local import local_ray
    from swm_ray.config.methods import SHIPPED_METHODS, find_method

    def command(*words):
        assert main([str(word) for word in words]) == 0, words

    _record_wall(Path("recorded"))
    command("dataset", "import", "recorded", "--out", "dataset")
    tiny = write_tiny_backbone("tiny.safetensors")
    spec = {"env": "catch_continuous", "preset": "smoke", "settings": _DREAMER}
    Path("spec.yaml").write_text(json.dumps(spec | {"grid": {"atc.offset": [2, 3]}}))
    Path("dreamer.yaml").write_text(json.dumps(_DREAMER))
    smoke = ("train", "--preset", "smoke")
    with local_ray():
        command(*smoke, "--env", "wall", "--data", "dataset", "--out", "swm", *tiny, *_SWM)
        command(*smoke, "--env", "wall", "--out", "compact/run", *tiny, *_COMPACT)
        command("analyse", "swm", *_ANALYSE)
        command(*smoke, "--env", spec["env"], "--config", "dreamer.yaml", "--out", "dreamer")
        command("tune", "spec.yaml", "--out", "sweep", "--trials", 1)
    command("compare", "dreamer", "--out", "compared")
    Path("outputs.json").write_text(json.dumps(outputs(Path.cwd())))
    added = {name: find_method(name).schema.added for name in SHIPPED_METHODS}
    Path("added.json").write_text(json.dumps(added))


def _pack(root, archive):
    from swm_ray.compare.output.folder import OutputFolder

    private = [str(path).encode() for path in (root, CHECKOUT, sys.prefix, f"{Path.home()}/")]
    private += [name.encode() for name in [socket.gethostname()] if len(name) > 5]
    for config in (root / "swm/config.yaml", root / "compact/run/config.yaml"):
        config.write_text(config.read_text().replace(str(root), "/elsewhere"))
    # Written through its ledger, or `compare` would take the files for edited ones.
    tables = [file for file in root.glob("compared/[!.]*") if file.suffix not in _EMPTIED]
    OutputFolder(root / "compared").write(
        {file.name: file.read_bytes().replace(bytes(root), b"/elsewhere") for file in tables}
    )

    def anonymous(entry):
        if (path := root / entry.name).name in _LEFT_OUT:
            return None
        if path.suffix in _EMPTIED and not path.with_name("manifest.json").exists():
            entry.size = 0
        elif path.is_file():
            assert not any(word in path.read_bytes() for word in private), f"{path} names this host"
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "w:xz") as tar:
        for name in _KEPT:
            tar.add(root / name, name, filter=anonymous)


if __name__ == "__main__":
    sys.path.insert(0, str(CHECKOUT))
    os.environ["PYTHONPATH"] = str(CHECKOUT)
    for variable in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        os.environ.pop(variable, None)
    from swm_ray import __version__

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        _make()
        _pack(Path.cwd(), packed := Path("samples.tar.xz"))
        FOLDER.mkdir(exist_ok=True)
        size = (FOLDER / f"{__version__}.tar.xz").write_bytes(packed.read_bytes())
    print(f"{FOLDER / __version__}.tar.xz: {size // 1000} KB")
