"""Every edit that can change an environment's episodes changes its hashes."""

import importlib
import sys
from pathlib import Path

import pytest

from swm_ray.config.resolve import resolve
from swm_ray.engine.inputs import without_outputs
from swm_ray.envs.sources import differing, find_sources, require_same_copy
from swm_ray.errors import RunError
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.check import check_run

LAB = {
    "lab/__init__.py": "",
    "lab/room.py": """
import importlib
from pathlib import Path

import numpy as np
from bases import Base

from .parts import walls

SCENE = Path(__file__).parent / "assets" / "scene.xml"
SPRITES, PHYSICS = Path(__file__).parent / "sprites", "physics.ini"


class Room(Base):
    def __init__(self, log=None, **more):
        super().__init__()
        self.log = log

    def step(self, action):
        if self.log:
            with open(Path(self.log, "steps-7.txt"), "a") as log:
                log.write("step")
        return super().step(action)

    def seldom(self):
        import lazy
        costs = Path(__file__).parent / "costs.csv"
        open(costs, "a")
        np.save("seen.npy", SCENE)
        return importlib.import_module("by_name")
""",
    "lab/parts/walls.py": "from ..deep import HEIGHT",
    "lab/deep.py": "HEIGHT = 1",
    "lab/assets/scene.xml": '<compiler meshdir="meshes"/><include file="arm.xml"/>',
    "lab/assets/arm.xml": '<mesh file="hand.stl"/>',
    "lab/assets/meshes/hand.stl": "solid",
    "bases.py": "from toy_envs import Slider as Base",
    "lazy.py": "",
    "by_name.py": "",
    "plug_in.py": "",
    "walks.py": "from swm_ray.envs.collectors import uniform as walk\nimport gait",
    "gait.py": "",
    "levels/easy/1.txt": "#",
    "first.txt": "#",
    "nested.txt": "#",
    "map_1.bin": "#",
    "lab/sprites/hero.gif": "#",
    "lab/physics.ini": "#",
    "weighted.txt": "#",
    "listed.txt": "#",
    "floor_07.txt": "#",
    "rival/weights/agent/manifest.json": "#",
}
UNREAD = {"lab/notes.py": "", "unrelated.py": "", "levels/.DS_Store": "", "logs/old.txt": "#"}
UNREAD |= {"lab/costs.csv": "", "seen.npy": "", "rival/state.json": "", "rival/config.yaml": ""}
ARGUMENTS = {
    "folder": "levels",
    "files": ["first.txt", {"more": "nested.txt"}],
    "pattern": "map_*.bin",
    "hook": "plug_in:hook",
    "separator": "/",
    "shares": {"weighted.txt": 0.7},
    "both": "first.txt, listed.txt",
    "template": "floor_{:02d}.txt",
    "opponent": "rival",
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for name, text in (LAB | UNREAD).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("swm_ray.envs.sources._written", set())
    before = set(sys.modules)

    def config(**more):
        given = {"env.entry_point": "lab.room:Room", "env.name": "room", "preset": "smoke"}
        given |= {"data.collector": "walks:walk", "env.kwargs": ARGUMENTS | more}
        return resolve(settings=given.items())

    yield config
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


def test_an_edit_to_any_input_changes_the_hashes_and_no_other_edit_does(lab):
    noticed = set()
    for name, text in (LAB | UNREAD).items():
        before = find_sources(lab())
        Path(name).write_text(f"{text}\n#")
        noticed |= {name} if differing(before, find_sources(lab())) else set()
    assert noticed == set(LAB)


def test_a_file_that_is_added_or_renamed_counts(lab):
    found = [find_sources(lab())]
    Path("levels/2.txt").write_text("#")
    found.append(find_sources(lab()))
    Path("levels/2.txt").rename("levels/0.txt")
    found.append(find_sources(lab()))
    assert len({str(one) for one in found}) == 3


def test_the_hashes_do_not_depend_on_what_is_loaded(lab):
    before = find_sources(lab())
    importlib.import_module("lazy")
    importlib.import_module("unrelated")
    assert find_sources(lab()) == before


def test_what_the_environment_writes_is_no_input_but_the_rest_of_its_folder_is(lab, monkeypatch):
    check_run(config := lab(log="logs"), None, {})
    assert Path("logs/steps-7.txt").exists()
    drivers = find_sources(config)
    Path("logs/steps-4711.txt").write_text("of a worker")
    monkeypatch.setattr("swm_ray.envs.sources._written", set())
    assert find_sources(config) == drivers
    monkeypatch.setattr("swm_ray.envs.sources._written", set())
    monkeypatch.setenv("XDG_STATE_HOME", "another node")
    require_same_copy(config, drivers)
    Path("logs/old.txt").write_text("edited")
    assert differing(drivers, find_sources(config)) == ["env.kwargs.log: its files"]


def test_all_of_an_address_counts_but_its_password(lab, monkeypatch):
    found = []
    for url in ("sim://me:one@lab/1", "sim://me:two@lab/1", "sim://me:one@lab/2"):
        monkeypatch.setenv("ADDRESS", url)
        found.append(find_sources(lab(url="${ADDRESS}")))
    assert found[0] == found[1] != found[2]


def test_a_variable_counts_unless_it_holds_a_secret(lab, monkeypatch):
    found = []
    for level, key in (("one", "a-key"), ("one", "a-new-key"), ("two", "a-key")):
        monkeypatch.setenv("LEVEL", level)
        monkeypatch.setenv("SIMULATOR", key)
        found.append(find_sources(lab(level="${LEVEL}", api_key="${SIMULATOR}")))
    assert found[0] == found[1] != found[2]


def test_libraries_enter_the_hashes_and_stop_no_run(lab):
    sources = find_sources(lab())
    assert "env.entry_point: the installed numpy" in sources
    assert not differing(sources | {"env.entry_point: the installed numpy": "older"}, sources)
    assert "env.entry_point: the installed gymnasium" in find_sources(resolve("gym:CartPole-v1"))
    assert find_sources(resolve("wall")) == {}


def test_a_worker_with_another_copy_names_the_file(lab):
    drivers = find_sources(lab())
    Path("lab/deep.py").write_text("HEIGHT = 2")
    with pytest.raises(RunError, match=r"lab/deep\.py is not the same on node"):
        require_same_copy(lab(), drivers)
    Path("lab/deep.py").write_text(LAB["lab/deep.py"])
    require_same_copy(lab(), drivers)


def test_a_path_that_appears_after_a_run_began_is_an_output(lab, tmp_path):
    config, run = lab(videos="videos"), RunFolder(tmp_path / "run")
    first = find_sources(config)
    run.sources["collect"] = first
    Path("videos").mkdir()
    Path("videos/1.mp4").write_text("of the first command")
    drivers = without_outputs(run, config, find_sources(config))
    assert drivers == first != find_sources(config)
    Path("videos/2.mp4").write_text("of a worker")
    require_same_copy(config, drivers)
