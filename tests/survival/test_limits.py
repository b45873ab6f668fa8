"""Input past the stated limits, and settings however they are typed."""

import json
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from swm_ray import InputError
from swm_ray.config.layers import parse_overrides
from swm_ray.config.resolve import config_text, resolve
from swm_ray.config.yaml_text import parse_yaml

CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from swm_ray.cli.main import main
endings = []
for words in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as log:
        endings.append([main(words), log.getvalue()])
print(json.dumps([endings, sorted({"torch", "ray", "mlflow"} & sys.modules.keys())]))
"""
BASE = resolve(settings=[("preset", "smoke")])
KEYS = sorted(key for key in BASE.flat() if key not in ("method", "preset", "env.name"))


def test_input_past_a_limit_is_refused_within_half_a_gigabyte_and_before_any_work(tmp_path):
    def file(name, text="", size=0):
        with (tmp_path / name).open("w") as handle:
            handle.write(text)
            handle.truncate(max(size, len(text)))
        return name

    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    yaml = {
        file("huge.yaml", size=2**33): "limit of 128 KB",
        file("aliases.yaml", "\n".join(["a0: &a0 [0]", *levels])): "limit of 10000 values",
        file("deep.yaml", "a: " + "[" * 50_000): "limit of 32",
    }
    cases = [
        ([*words, name], cause)
        for name, cause in yaml.items()
        for words in (["train", "--config"], ["train", "--env"], ["tune"])
    ]
    thousand, header = list(range(1, 1001)), "method,task,seed,score\n"
    grid = json.dumps({"grid": dict.fromkeys(["sae.top_k", "sae.steps", "sae.batch"], thousand)})
    draws = "search: {samples: 1e12, space: {sae.steps: {low: 1, high: 1e12}}}"
    cells = "".join(f"m{n},t{n},0,1\n" for n in range(15_000))
    cases += [
        (["train", "env.kwargs.a=" + "[" * 50_000], "limit of 32"),
        (["train", "data.episodes=1e12"], "less than or equal to 10000000"),
        (["train", "--env", "catch", "env.image_size=1e6"], "less than or equal to 1024"),
        (["tune", file("grid.yaml", grid)], "1,000,000,000 trials, and the limit is 10,000"),
        (["tune", file("draws.yaml", draws)], "less than or equal to 10000"),
        (["compare", file("huge.csv", header, 2**33)], "limit of 8 MB"),
        (["compare", file("long.csv", header + "\n" * 8_000_000)], "limit of 20,000 lines"),
        (["compare", file("wide.csv", f"{header}{'m' * 100_000},t,0,1")], "limit of 500"),
        (["compare", file("cells.csv", header + cells)], "10,000 methods"),
    ]
    before = sorted(tmp_path.iterdir())
    child = subprocess.run(
        [sys.executable, "-c", "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'" + CAPPED],
        input=json.dumps([words for words, _ in cases]),
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert child.returncode == 0, child.stderr[-2000:]
    endings, loaded = json.loads(child.stdout)
    for (_, cause), (status, log) in zip(cases, endings, strict=True):
        assert (status, cause in log, len(log) < 500) == (2, True, True), log[:600]
    assert (loaded, sorted(tmp_path.iterdir())) == ([], before)


def with_words(*words):
    return resolve(settings=[("preset", "smoke"), *parse_overrides(words)])


@given(
    st.dictionaries(
        st.sampled_from(["sae.steps", "dynamics.log_every", "planner.gd.steps", "eval.goal_steps"]),
        st.integers(1, 10**6),
    ),
    st.sampled_from(["{}", " {} ", "+{}", "0{}", "{}.0", "{:e}", "{:_}", "'{}'"]),
    st.sampled_from([str, str.upper, str.title, lambda key: key.replace("_", "-")]),
)
def test_overrides_change_their_own_keys_alone_however_they_are_spelled(values, form, spell):
    words = [f"{spell(key)}={form.format(value)}" for key, value in values.items()]
    assert with_words(*words).flat() == BASE.flat() | values


@given(
    st.sampled_from(KEYS),
    st.one_of(
        st.text(max_size=12),
        st.text("[]{}:,'\"&*!|>-. 019e", max_size=8),
        st.floats().map(str),
        st.integers().map(str),
        st.sampled_from(["null", "true", "[]", "{}", "{a: 1}", "[1, 2, 3]", "1e999", "9" * 500]),
    ),
)
def test_any_override_is_refused_or_gives_a_config_that_repeats_itself(key, text):
    try:
        config = with_words(f"{key}={text}")
    except InputError:
        return
    assert resolve(settings=parse_yaml(config_text(config), "stored").items()) == config
