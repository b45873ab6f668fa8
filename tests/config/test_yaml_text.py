import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from swm_ray import InputError
from swm_ray.config.yaml_text import MAX_BYTES, dump_yaml, parse_yaml, read_yaml

TEXT = "# café\nsae:\n  top_k: 010\n  learning_rate: 1e-4\n  steps: 1_000\nname: off\n"
TREE = {"sae": {"top_k": 10, "learning_rate": 0.0001, "steps": 1000}, "name": "off"}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("  ", "\xa0\xa0").replace(": ", ":\xa0").encode(),
        f"---\n{TEXT}\n\n---\n".encode(),
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, content):
    (tmp_path / "a b.yaml").write_bytes(content)
    assert read_yaml(tmp_path / "a b.yaml") == TREE


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a: 1\nb: 2\na: 3", "line 3: the key 'a' is given twice"),
        (b"a:\n\tb: 1", "line 2: .* Indent with spaces"),
        (b"a: 1\n# caf\xe9", "line 2: is not UTF-8"),
        (b"seed:1", "a space after each colon"),
        (b"a: 1\n---\na: 2", "2 YAML documents"),
        (b"a: !!python/object/apply:os.getcwd []", "is not read"),
        (b"a: &self [*self]", "no anchor before it"),
        (b"a: \x00", "not valid YAML"),
        (b"a: " + b"[" * 5000, "nested deeper"),
        (BOMB.encode(), "aliases expanded"),
        (b"#" * (MAX_BYTES + 1), "over the limit of 128 KB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.yaml: .*{cause}"):
        read_yaml(tmp_path / "bad.yaml")


def test_merge_keys_give_way_to_own_keys():
    tree = parse_yaml("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", "text")
    assert tree["b"] == {"x": 1, "y": 3}


@given(
    st.one_of(
        st.sampled_from(["1e-4", "010", "off", "NULL", "tRue", "1_0", "", "a:\xa0b"]),
        st.text(),
        st.integers(),
        st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_what_is_dumped_reads_back_here_and_in_pyyaml(value):
    text = dump_yaml({"key": value})
    assert parse_yaml(text, "text") == yaml.safe_load(text) == {"key": value}
