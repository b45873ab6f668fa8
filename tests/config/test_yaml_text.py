import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from swm_ray import InputError
from swm_ray.config.yaml_text import MAX_BYTES, dump_yaml, parse_yaml, plain_scalar, read_yaml

TEXT = "# café\nsae:\n  top_k: 010\n  learning_rate: 1e-4\n  steps: 1_000\nname: off\n"
TREE = {"sae": {"top_k": 10, "learning_rate": 0.0001, "steps": 1000}, "name": "off"}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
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
        (b"a: &a {x: 1}\nb: {<<: *a, y: 1, y: 2}", "line 2: the key 'y' is given twice"),
        (b"[a]: 1", "a key must be plain text"),
        (b"a: !!int x", "is not read"),
        (b"a: {<<: 1}", "expected a mapping"),
        (b"%YAML 1.7\n---\na: 1", "not valid YAML"),
        (b"seed:1", "a space after each colon"),
        (b"a: 1\n---\na: 2", "2 YAML documents"),
        (b"a: !!python/object/apply:os.getcwd []", "is not read"),
        (b"a: &self [*self]", "nested deeper"),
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
        st.sampled_from(
            ["1e-4", "010", "off", "NULL", "tRue", "1_0", "", "a:\xa0b", "1:30", "=", "<<"]
        ),
        st.text(),
        st.integers(),
        st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_what_is_dumped_reads_back_here_and_in_pyyaml(value):
    text = dump_yaml({"key": value})
    assert parse_yaml(text, "text") == yaml.safe_load(text) == {"key": value}


def test_keys_and_values_are_those_of_json():
    tree = parse_yaml("1: 2024-05-01\nnull: .inf\ntrue: [.nan, 0o17, =, .5e3, '1']", "text")
    assert tree == {"1": "2024-05-01", "null": ".inf", "true": [".nan", "0o17", "=", 500, "1"]}


class ReleasedDumper(yaml.SafeDumper):
    """How 0.1.0 wrote config.yaml."""

    def represent_text(self, text):
        style = None if isinstance(plain_scalar(text), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


ReleasedDumper.add_representer(str, ReleasedDumper.represent_text)
WORDS = st.text("01789_.:-+eoxb #,?'\n[{") | st.text(st.characters(categories=["L", "P", "S"]))
LEAVES = WORDS | st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(st.dictionaries(WORDS, LEAVES | st.lists(LEAVES, max_size=3), max_size=3))
def test_configs_of_this_release_and_of_the_first_read_back(tree):
    released = yaml.dump(tree, Dumper=ReleasedDumper, allow_unicode=True, width=MAX_BYTES)
    assert parse_yaml(released, "text") == tree
    assert parse_yaml(dump_yaml(tree), "text") == yaml.safe_load(dump_yaml(tree)) == tree
