"""YAML and .env files as people save them, and where their mistakes are reported."""

import traceback

import pytest

from stockade.errors import InvalidInput
from stockade.loading.documents import load_document
from stockade.loading.dotenv_file import read_dotenv
from stockade.spec.sandbox import Port, SandboxSpec


def load_spec(path):
    return load_document(path, SandboxSpec)


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("text", ["", "\ufeff", "# nothing\n", "---\n", "{}", "env:\nttl: ~\nimage: null\n---\n"])
def test_an_empty_file_is_the_defaults(save, text):
    assert load_spec(save(text)) == SandboxSpec()


@pytest.mark.parametrize(
    "value",
    ["010", "1.10", "no", "On", "null", "~", "0x1F", "1e3", "1_000", "22:22", "2024-01-02", ".inf", "="],
)
def test_scalars_stay_as_typed(save, value):
    spec = load_spec(save(f"env:\n  NO: {value}\nlabels: {{010: {value} }}\ncommand: [echo, {value}]\n"))
    assert (spec.env, spec.labels, spec.command) == ({"NO": value}, {"010": value}, ("echo", value))
    assert {type(spec.env["NO"]), type(spec.command[1])} == {str}


def test_the_model_decides_what_a_scalar_is(save):
    spec = load_spec(save("ports:\n- 22:22\ntmp: {exec: no}\nlimits: {pids: 010}\nttl: 90\nenv:\n  A:\n"))
    assert spec.ports == (Port(host=22, agent=22),)
    assert (spec.tmp.exec, spec.limits.pids, spec.ttl, spec.env) == (False, 10, 90, {"A": ""})


def test_anchors_and_merge_keys(save):
    spec = load_spec(save("labels: &a {A: &one 1, B: 1}\nenv:\n  A: 3\n  <<: [*a, {B: 2, C: *one}]\n"))
    assert spec.env == {"A": "3", "B": "1", "C": "1"}


def test_all_mistakes_come_with_file_and_line(save):
    path = save("ttl: 1h\nlimits:\n  memory: 1,5g\n  cpu: 2\nttl: 2h\nmounts:\n  - a:/opt/a\n  - source: b\n")
    with pytest.raises(InvalidInput) as caught:
        load_spec(path)
    heading, *lines = str(caught.value).split(f"\n  {path}, ")
    assert heading == "4 mistakes:"
    assert lines[0].startswith("line 3: limits.memory: '1,5g' is ambiguous")
    assert lines[1:] == [
        "line 4: limits.cpu: Unknown key. Did you mean cpus?",
        "line 5: ttl: Duplicate key, first set on line 1. Keep one.",
        "line 8: mounts[1].target: This key is required.",
    ]


def bomb(first, repeat):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{level + 1}: &a{level + 1} {repeat % ', '.join([f'*a{level}'] * 9)}\n" for level in range(12)
    )


BAD_YAML = [
    ("- a\n", "line 1: Expected a mapping"),
    ("KEY=hunter2\n", "line 1: Expected a mapping"),
    ("ttl: 1h\n---\nttl: 2h\n", "line 3: A second document"),
    ("env:\n\tA: hunter2\n", "line 2: .*not tabs"),
    ("env:\n  A: hunter2: x\n", "line 2: .*needs quotes"),
    ('env:\n  A: "hunter2\n  B: c\n', "line 2: Not valid YAML"),
    ("ttl: 1h\nhunter2\nimage: a\n", "line 2: Not valid YAML"),
    ("env:\n  A: *hunter2\n", r"line 2: .*starts with \*"),
    ("env:\n  A: !hunter2\n", "line 2: .*starts with !"),
    ("env:\n  A: @hunter2\n", "line 2: .*quotes around a value with @"),
    ('env:\n  A: "C:\\hunter2"\n', "line 2: .*single quotes"),
    ("env: {A:hunter2}\n", r"line 1: env.A\.\.\.: "),
    ("limits: {memory:1g}\n", "line 1: .*space after the colon"),
    ("env:\n  A: hunter2\x1b\n", "line 2: Remove the control character"),
    ("env: !!python/object/apply:os.getcwd []\n", "line 1: YAML tags"),
    ("env: {[a]: b}\n", "line 1: A key must be plain text"),
    ("env: {<<: a}\n", "line 1: << merges mappings"),
    ("env: &a {A: *a}\n", "line 1: No finished anchor"),
    ("image: a\nttl:\u00a01h\n", "line 2: Holds a no-break"),
    ("env:\n\u00a0\u00a0A: hunter2\n", "line 2: Holds a no-break"),
    ("```yaml\nttl: 1h\n```\n", "line 1: Remove the ```"),
    ("credentials:\n- header:\n    A: b\n", "line 2: .*header in quotes"),
    ("credentials:\n- methods:\n  # - GET\n", "line 2: .*methods: Has no items"),
    ("env:\n  A: hunter2é\n".encode("cp1252"), "line 2: Not valid UTF-8"),
    (b"ttl: 1h\n" + "image: a\n".encode("utf-16-le"), "line 2: .*mixed encodings"),
    ("#" * (1 << 20) + "\n", "larger than the limit of 1m"),
    ("[" * 500_000, "Nested more than 32"),
    ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "Nested more than 32"),
    (bomb("[]", "[%s]"), "aliases expanded"),
    (bomb("{a: b}", "{<<: [%s]}"), "aliases expanded"),
    (bomb("x" * 500_000, "[%s]"), "line 2: .*aliases expanded"),
    ("".join(f"key{n}: 1\n" for n in range(150)), "and 50 more"),
]
BAD_DOTENV = [
    ("A=1\n\n\nhunter2\n", "line 4: Expected NAME=value"),
    ("A: hunter2\n", "line 1: Expected NAME=value"),
    ('# note\nA="hunter2\nB=c\n', "line 2: .*quotes closed"),
    ('A="hunter2"x\n', "line 1: "),
    ("hunter2\n" * 100_000, "more than 10,000 lines"),
    ("$env:A=hunter2\n", "line 1: "),
    ("A=hunter2\nB=1\nA=2\n", "line 3: Duplicate of the name on line 1"),
    ("A=hunter2" + " " * 500_000 + "x", "line 1: .*blanks"),
    ("A=hunter2" + " \u00a0" * 300_000 + "x", "line 1: .*blanks"),
]
BAD = [(load_spec, *case) for case in BAD_YAML] + [(read_dotenv, *case) for case in BAD_DOTENV]


@pytest.mark.parametrize(("read", "content", "cause"), BAD, ids=[case[2] for case in BAD])
def test_bad_files_name_their_cause_and_no_value(save, read, content, cause):
    path = save(content)
    with pytest.raises(InvalidInput, match=cause) as caught:
        read(path)
    assert str(path) in str(caught.value)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_unreadable_paths(tmp_path):
    for path, cause in [(tmp_path / "absent", "No such file"), (tmp_path, "Is a directory")]:
        with pytest.raises(InvalidInput, match=cause):
            load_spec(path)


def test_dotenv_forms(save):
    text = "# note\nexport A=1\nB = 'x y' # note\nC=\"a\\nb\"\nD=${A}\nE=\nF=a#b # note\n\ufeffG=no\nA=1"
    expected = {"A": "1", "B": "x y", "C": "a\nb", "D": "${A}", "E": "", "F": "a#b", "G": "no"}
    assert read_dotenv(save(text)) == expected
