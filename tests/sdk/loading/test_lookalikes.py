"""An entry that was pasted with a disguised character has its effect, or is refused with its line and cause."""

import pytest

from stockade.building.context import BuildContext
from stockade.config import Config
from stockade.errors import InvalidInput
from stockade.host.home import Home
from stockade.integrations.compose.keys import ComposeFile
from stockade.loading.certificates import read_authorities
from stockade.loading.documents import load_document
from stockade.loading.dotenv_file import read_dotenv
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.policy import Gateway
from tests.support.certificates import Authority

UNSEEN = "\u00ad\u200b\u200c\u200d\u200e\u202c\u2060\u3164\ufe0f\ufeff"
SPACES = "\u00a0\u2003\u2009\u202f\u3000"
REAL = [
    "déploiement",
    "資料（1）",  # noqa: RUF001
    "Bob\u2019s",
    "2020\u20132021",
    "Paris\u2013Berlin",
    "\u0645\u06cc\u200c\u0631\u0648\u0645",
    "\U0001f468\u200d\U0001f4bb",
    "ok\u2764\ufe0f",
    "сбор",  # noqa: RUF001
    "λcalc",
    "m²",
]


def disguised(word):
    yield from (form for char in UNSEEN + SPACES for form in (char + word, word[:2] + char + word[2:], word + char))
    yield from (f"\u201c{word}\u201d", f"\u2018{word}\u2019", f"\u201e{word}\u201c", f"{word}\uff0cother")
    yield word.replace("e", "\u0435").replace("E", "\u0415")
    yield word[:-1] + chr(ord(word[-1]) + 0xFEE0)


@pytest.fixture
def save(tmp_path):
    def write(text, name="file"):
        (path := tmp_path / name).write_text(text)
        return path

    return write


@pytest.fixture
def judge(save):
    def verdict(rule, script, context=None, verdict="block"):
        default = "block" if verdict == "allow" else "allow"
        path = save(f"default: {default}\nrules:\n- id: mine\n  {rule}\n  verdict: {verdict}\n")
        gateway = Gateway(path, lambda _: None)
        return gateway.problem or gateway.judge(["sh", "-c", script], context or {}).rule

    return verdict


@pytest.mark.parametrize("verdict", ["block", "allow"])
@pytest.mark.parametrize(
    ("rule", "word"),
    [
        ("command: [make, %s]", "deploy"),
        ('command: ["make", "%s"]', "deploy"),
        ("command: [%s, deploy]", "make"),
        ("command: make %s", "deploy"),
        ("when: {%s: release}", "phase"),
        ("when: {phase: [a, %s]}", "release"),
    ],
)
def test_a_rule_matches_or_is_refused(judge, rule, word, verdict):
    for written in disguised(word):
        said = judge(rule % written, "make deploy", {"phase": "release"}, verdict)
        is_split = rule == "command: make %s" and written.split() != [written]
        assert said == "mine" or ("line 4: " in said and "Holds" in said) or is_split, ascii((written, said))


@pytest.mark.parametrize("option", ["\u2013force", "\u2014force", "-\u2013force", "\u2212f", "--no\u2011verify"])
def test_a_dash_is_no_hyphen(judge, option):
    assert "line 4: rules[0].command[2]: Holds" in judge(f"command: [git, commit, {option}]", "true")


@pytest.mark.parametrize(
    ("rule", "restricting", "admitting"),
    [
        ("command: [make deploy]", "one program", "one program"),
        ("command: [make, deploy prod]", "mine", "one item or several"),
        ("command: [make, deploy  -k, prod]", "mine", "one item or several"),
        ('command: [make, "deploy prod"]', "mine", "default"),
        ("command: make deploy, prod", "Write a list", "Write a list"),
        ('command: make "deploy"', "Write a list", "Write a list"),
        ("when: {phase: [plan act]}", "mine", "one item or several"),
        ("when:\n    phase: plan, act", "mine", "one item or several"),
        ('when: {phase: ["plan act"]}', "default", "default"),
        ("when: {phase: plan act}", "default", "default"),
        ("when: {phase:act}", "space after the colon", "space after the colon"),
    ],
)
def test_a_missing_comma(judge, rule, restricting, admitting):
    for verdict, expected in (("block", restricting), ("allow", admitting)):
        assert expected in judge(rule, "make deploy prod -k", {"phase": "act"}, verdict)


@pytest.mark.parametrize("verdict", ["block", "allow"])
def test_real_text_matches(judge, verdict):
    for word in [*REAL, "two words", "a,b"]:
        rule = f'command: [cat, "{word}"]\n  when: {{"{word}": "{word}"}}\n  reason: \u201cNon\u00a0!\u201d'
        assert judge(rule, f"cat '{word}'", {word: word}, verdict) == "mine"
    assert verdict == "allow" or judge("command: [cat, cafe\u0301]", "cat caf\u00e9") == "mine"
    assert judge('command: [cat, "\\u2013a\\u00a0b"]', "cat \u2013a\u00a0b", verdict=verdict) == "mine"


@pytest.mark.parametrize(
    ("model", "text", "word"),
    [
        (Config, "approvers: [bob, %s]", "alice"),
        (Config, "socket_group: %s", "wheel"),
        (Config, "profiles: [%s]", "the-strict"),
        (SandboxSpec, "pass_env: [%s]", "MODEL"),
        (SandboxSpec, "labels: {%s: a}", "team"),
        (SandboxSpec, "mounts: [.:/opt/%s]", "notes"),
        (SandboxSpec, "mounts: [{source: ., target: /opt/%s}]", "notes"),
        (ComposeFile, "services: {a: {image: a, cap_drop: [%s]}}", "SETUID"),
    ],
)
def test_other_lists_name_the_character(save, model, text, word):
    for written in disguised(word):
        if not (text.startswith("mounts") and written[0] in "\u201c\u2018\u201e"):
            with pytest.raises(InvalidInput, match=r"line 2: .*(Holds|Expected 'strict')"):
                load_document(save(f"# Ours\n{text % written}\n"), model)


def test_a_host_is_the_one_it_looks_like_or_is_refused(save):
    for written in disguised("example.test"):
        try:
            allowed = load_document(save(f"egress:\n  allow: [{written}]"), SandboxSpec).egress.allow
        except InvalidInput as error:
            assert "line 2: " in str(error)
        else:
            assert allowed == ("example.test:443",), ascii(written)


def test_a_spec_keeps_real_text_and_a_stored_one_opens(save):
    for word in REAL:
        text = f"labels: {{{word}: a}}\nmounts: [.:/opt/{word}]\nenv: {{A: \u201ca\u00a0b\u201d}}"
        assert load_document(save(text), SandboxSpec).labels == {word: "a"}
    assert SandboxSpec.parse({"labels": {"a\u00a0": "b"}, "mounts": ["/a:/opt/a\u200b"]}).labels == {"a\u00a0": "b"}
    with pytest.raises(InvalidInput, match="one path with a comma"):
        load_document(save("credentials:\n- paths: /a,/b"), SandboxSpec)


def test_dotenv_names(save):
    for written in disguised("MODEL"):
        try:
            assert read_dotenv(save(f"CLÉ=\u201ca\u201d\n{written}=b")) == {"CLÉ": "\u201ca\u201d", "MODEL": "b"}
        except InvalidInput as error:
            assert "line 2: " in str(error) and ("Holds" in str(error) or written[2].isspace()), ascii(written)


@pytest.fixture
def sent(save, tmp_path):
    def paths(rules, *files):
        for name in ("Dockerfile", *files):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            save("", name)
        (tmp_path / ".dockerignore").write_bytes(rules.encode() if isinstance(rules, str) else rules)
        return set(BuildContext(tmp_path, Home(tmp_path / "home")).paths) & set(files)

    return paths


def test_dockerignore_ignores_or_is_refused(sent):
    typed = ['"secret"', "secret # ours", "secret, other", "secret *.pem", "keys\\a", "e\u0301"]
    for written in [*disguised("secret"), *typed]:
        try:
            assert sent(f"# Ours\n{written}\n", "secret", "keys/a", "é") == {"keys/a", "é"}, ascii(written)
        except InvalidInput as error:
            assert "line 2: Matches nothing, though it seems meant for" in str(error)
    with pytest.raises(InvalidInput, match=r"line 2: .*zero width space"):
        sent("*\n!secret\u200b", "secret")


def test_dockerignore_keeps_real_names_and_lines_for_absent_files(sent):
    odd = [*REAL, "10.00\u202fAM.png", "a, b", "a #1"]
    absent = ["* 2.*", "* copy*", "old src", "*.{a,src}", "gone\u200b", "  # src", "[,s]rc.x"]
    assert sent("\n".join(odd + absent), *odd, "src", "a") == {"src", "a"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_dockerignore_in_any_encoding(sent, encoding):
    assert sent("*.pem\r\né\r\n".encode(encoding), "a.pem", "é", "code") == {"code"}


@pytest.mark.parametrize("rules", ["a\né".encode("cp1252"), b"a\n" + "b\n".encode("utf-16-le")])
def test_dockerignore_that_is_not_unicode_is_refused(sent, rules):
    with pytest.raises(InvalidInput, match=r"dockerignore, line 2: .*Save the file as UTF-8"):
        sent(rules, "é")


def test_dockerignore_in_latin_1_is_read_where_that_changes_nothing(sent):
    assert sent("*.pem\ngoné\n".encode("latin-1"), "a.pem", "code") == {"code"}
    assert sent("# Zoë's\n*.pem\n".encode("latin-1"), "a.pem", "é") == {"é"}


def test_every_authority_loads_or_is_named(save, tmp_path):
    good = Authority(tmp_path).pem
    (tmp_path / "wide").write_text(f"# Zoë's\n{good}", encoding="utf-16", newline="\r\n")
    assert read_authorities(str(tmp_path / "wide")) == f"# Zoë's\n{good}"
    second = good.count("\n") + 1
    for damaged in (f"  {good}", good.replace("--", "\u2013"), good.replace("N C", "N\u00a0C"), good[:200]):
        with pytest.raises(InvalidInput, match=f"line {second}: The certificate that starts here is damaged"):
            read_authorities(str(save(good + damaged)))
