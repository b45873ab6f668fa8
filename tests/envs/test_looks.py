import numpy as np
import pytest
from PIL import Image

from swm_ray import InputError
from swm_ray.envs.looks import PATTERNS
from swm_ray.envs.maze import MazeEnv
from swm_ray.envs.pusht import PushTEnv
from swm_ray.envs.wall import WallEnv

TASKS = (WallEnv, MazeEnv, PushTEnv)
LOOKS = [
    {"colours": {"agent": "orange"}},
    {"colours": {"walls": "#406080"}},
    *({"background": pattern} for pattern in PATTERNS),
    {"background": "tan"},
    {"light": 0.6},
    {"light": {"tint": "wheat"}},
    {"light": {"side": "left"}},
]


def play(task, **look):
    with task(**look) as env:
        env.reset(seed=0)
        infos = [env.step_unseen(action) for action in np.linspace([0.4, 0.1], [-0.2, 0.3], 8)]
        return env.render(), (infos, env.masks()), str(env.protocol())


@pytest.mark.parametrize("task", TASKS)
def test_each_look_has_its_own_pixels_and_protocol_but_the_same_states_and_masks(task):
    frames, truths, protocols = zip(*(play(task, **look) for look in [{}, *LOOKS]), strict=True)
    assert len({frame.tobytes() for frame in frames}) == len(set(protocols)) == len(LOOKS) + 1
    for truth in truths[1:]:
        np.testing.assert_equal(truth, truths[0])


@pytest.mark.parametrize("task", TASKS)
def test_a_picture_is_cropped_and_lies_upright_behind_the_objects(task, tmp_path):
    quarters = np.array([[(200, 0, 0), (0, 200, 0)], [(0, 0, 200), (200, 200, 0)]], np.uint8)
    square = quarters.repeat(150, axis=0).repeat(150, axis=1)
    Image.fromarray(np.pad(square, ((0, 0), (90, 90), (0, 0)))).save(tmp_path / "my floor.png")
    frame, (_, masks), _ = play(task, background=str(tmp_path / "my floor.png"))
    np.testing.assert_allclose(frame[np.ix_([80, 184], [40, 184])], quarters, atol=12)
    change = np.abs(frame.astype(int) - play(task)[0]).max(axis=2)
    assert all(change[mask].min() < 8 for mask in masks.values())


def test_light_scales_the_channels_and_fades_away_from_its_side():
    def corners(light):
        return play(WallEnv, light=light)[0][np.ix_([0, -1], [0, -1])]

    assert (corners({"brightness": 0.6, "tint": [255, 100, 0]}) == (153, 60, 0)).all()
    assert (corners(2) == 255).all()
    assert corners({"side": "right"})[..., 0].tolist() == [[102, 255], [102, 255]]
    assert corners({"side": "Top"})[..., 0].tolist() == [[255, 255], [102, 102]]


def test_the_spelling_of_a_look_does_not_matter():
    spellings = ("Royal Blue", "#4169E1", [65, 105, 225], (65, 105, 225))
    protocols = [PushTEnv(colours={"Agent": colour}, light=1).protocol() for colour in spellings]
    assert protocols == [PushTEnv().protocol()] * 4


def test_a_picture_is_known_by_its_content(tmp_path):
    def protocol(name, colour):
        Image.new("RGB", (8, 8), colour).save(tmp_path / name)
        return WallEnv(background=tmp_path / name).protocol()

    assert protocol("a.png", "red") == protocol("b.png", "red") != protocol("b.png", "blue")


@pytest.mark.parametrize(
    ("look", "message"),
    [
        ({"colours": "red"}, "colours: 'red' is not a mapping"),
        ({"colours": {"wall": "red"}}, "Did you mean 'walls'"),
        ({"colours": {"block": "red"}}, "unknown key of colours 'block'"),
        ({"colours": {"agent": "red", "Agent": "blue"}}, "names a key twice"),
        *(
            ({"colours": {"agent": colour}}, "colours.agent: .* is not a colour")
            for colour in ("rde", None, [0, 0, 256], [0.3, 0.6, 0.3], [True, 0, 0], "#ff000080")
        ),
        ({"background": "checker"}, "Did you mean 'chequer'"),
        ({"background": "#12"}, "background: '#12' is not a colour"),
        ({"background": "absent.png"}, "background: cannot read 'absent.png'"),
        ({"background": __file__}, "as an image"),
        *(({"light": light}, "light.brightness") for light in (0, 4.1, True, float("nan"))),
        ({"light": {"brightness": "dim"}}, "light.brightness: 'dim'"),
        ({"light": {"side": "up"}}, "unknown light.side 'up'"),
        ({"light": {"tints": "red"}}, "Did you mean 'tint'"),
        ({"render_mode": "human"}, "unknown render_mode"),
    ],
)
def test_a_bad_look_is_refused_by_name(look, message):
    with pytest.raises(InputError, match=message):
        MazeEnv(**look)
