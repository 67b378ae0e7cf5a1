import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sweeps.configs.formats import dump_yaml, limits, read_document
from sweeps.core.errors import SpecError

TEXTS = {
    "a.yaml": "name: größe\noptim:\n  lr: 1e-5\n",
    "a.json": '{"name": "größe",\n"optim": {\n"lr": 1e-5}}\n',
    "a.toml": 'name = "größe"\n[optim]\nlr = 1e-5\n',
}
BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
DEEP_BY_ALIAS = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


def read(tmp_path, text, name="a.yaml", strict=False):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_document(tmp_path / name, strict)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_however_it_was_saved(tmp_path, name, encoding, newline):
    (tmp_path / name).write_bytes(TEXTS[name].replace("\n", newline).encode(encoding))
    assert read_document(tmp_path / name).data == {"name": "größe", "optim": {"lr": 1e-5}}


@pytest.mark.parametrize(
    ("text", "encoding"), [("±", "utf-8"), ("скорость", "utf-8"), ("José", "cp1252"), ("学习率", "gbk")]
)
def test_short_text_that_would_fit_another_encoding(tmp_path, text, encoding):
    (tmp_path / "a.yaml").write_bytes(f"key: '{text}'\n".encode(encoding))
    assert read_document(tmp_path / "a.yaml").data == {"key": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3E-4", 0.0003),
        ("1.5e3", 1500.0),
        ("-.5", -0.5),
        ("10_000", 10000),
        ("'1e-3'", "1e-3"),
        ("None", "None"),
        ("!!float 1", 1.0),
        ("!!str 12", "12"),
        ("!flag True", True),
        ("2020-01-02", "2020-01-02"),
        ("!!python/tuple [1, 2]", [1, 2]),
    ],
)
def test_scalars(tmp_path, text, value):
    got = read(tmp_path, f"key: {text}").data["key"]
    assert (got, type(got)) == (value, type(value))


def test_tags_are_never_run(tmp_path):
    data = read(tmp_path, f"x: !!python/object/apply:os.mkdir ['{tmp_path}/made']").data
    assert data == {"x": [f"{tmp_path}/made"]}
    assert not (tmp_path / "made").exists()


def test_own_keys_beat_merged_ones_and_the_first_merge_wins(tmp_path):
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\n"
    assert read(tmp_path, text, strict=True).data == yaml.safe_load(text)


def test_strict_refuses_what_a_config_may_hold(tmp_path):
    assert read(tmp_path, "a: 1\na: 2").data == {"a": 2}
    with pytest.raises(SpecError, match="line 2: duplicate key 'a': line 1"):
        read(tmp_path, "a: 1\na: 2", strict=True)
    with pytest.raises(SpecError, match="duplicate key 'a'"):
        read(tmp_path, '{"a": 1, "a": 2}', "a.json", strict=True)
    with pytest.raises(SpecError, match="line 1: the tag !mine"):
        read(tmp_path, "a: !mine 1", strict=True)
    assert read(tmp_path, "a: [010, '1:30']\nb: 1:30", strict=True).data == {"a": ["010", "1:30"], "b": "1:30"}


def test_json_with_comments_and_a_last_comma(tmp_path):
    text = '{"url": "a//b,]", // why\n /* and */ "n": [1,],}'
    assert read(tmp_path, text, "a.json").data == {"url": "a//b,]", "n": [1]}


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_lines(tmp_path, name):
    document = read(tmp_path, TEXTS[name], name)
    assert [document.line_of(*keys) for keys in (["optim", "lr"], ["optim", "gone"], ["gone"])] == [3, 2, None]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a: 1\n  b: 2", "line 2: .*indentation"),
        ("a.yaml", "a:\n\tb: 2", "line 2: .*tabs"),
        ("a.yaml", "a: &base {x: 1}\nb: *bsae", "line 2: .*Did you mean 'base'"),
        ("a.yaml", "a: &a [*a]", "cycle"),
        ("a.yaml", "a: !!int x", "'x' is no int"),
        ("a.yaml", "a: 1\n---\nb: 2", "line 3: a second YAML document"),
        ("a.yaml", "a: \x07", "not valid YAML"),
        ("a.yaml", "\0\0\0\1\2", "not a text file"),
        ("a.yaml", "Raw\n1\n2\nbase: &B\nlr: 1\nbig:\n<<: *B\nlr: 2", "line 7: the file has lost its indentation"),
        ("a.yaml", "base: &B\nlr: 1\nbig:\n<<: *B\nlr: 2", "line 4: the file has lost its indentation"),
        ("a.json", '{"a": 1\n"b": 2}', "line 2: not valid JSON"),
        ("a.json", "```json\n{}\n```", "Line 1 holds a Markdown fence"),
        ("a.yaml", "a: 1\nb:\xa02\nc: 3", "Line 2 holds a no-break space"),
        ("a.toml", "a = 1\nb 2", "line 2: not valid TOML"),
        ("a.toml", "a = 1\na = 2", "not valid TOML"),
        ("a.yaml", BOMB, "aliases expanded"),
        ("a.yaml", MERGE_BOMB, "aliases expanded"),
        ("a.yaml", DEEP_BY_ALIAS, "nesting"),
        ("a.yaml", "[" * 100_000, "nesting"),
        ("a.json", "[" * 100_000, "nesting"),
        ("a.json", "[" * 100 + "]" * 100, "nesting"),
        ("a.toml", "a = " + "[" * 5000 + "]" * 5000, "nest"),
        ("a.toml", "a" + ".a" * 3000 + " = 1", "nest"),
        ("a.yaml", "#" * (limits.MAX_BYTES + 1), "too large"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_faults_name_the_file_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(SpecError, match=f"{name}.*{message}"):
        read(tmp_path, text, name)


def test_a_missing_file_gets_a_suggestion(tmp_path):
    read(tmp_path, "a: 1", "train.yaml")
    with pytest.raises(SpecError, match=r"Did you mean 'train\.yaml'"):
        read_document(tmp_path / "train.yml")


texts = st.text() | st.sampled_from(["1e-5", "no", "null", "<<", "=", "", "08", "1:30", "${a}", "- a", "2020-01-01"])
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts | st.integers(), inner, max_size=4),
)


@given(value=data)
@pytest.mark.slow
def test_dumped_yaml_reads_back(tmp_path_factory, value):
    text = dump_yaml({"key": value})
    assert repr(yaml.safe_load(text)["key"]) == repr(value)
    assert repr(read(tmp_path_factory.getbasetemp(), text, strict=True).data["key"]) == repr(value)
