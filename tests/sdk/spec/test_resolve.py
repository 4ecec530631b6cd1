"""What a spec takes from its caller: paths, variables and secrets."""

import pytest

from stockade.errors import InvalidInput
from stockade.spec.resolve import environment, resolve
from stockade.spec.sandbox import SandboxSpec

ROUTES = [{"upstream": "https://api.test", "secret_env": "SPEC_KEY", "url_env": "URL"}]
PROXY = {"upstream_proxy": "http://10.0.0.1:3128", "upstream_proxy_secret_env": "SPEC_KEY"}


def test_paths_become_absolute(tmp_path, monkeypatch):
    (tmp_path / "my skills").mkdir()
    (tmp_path / "ca.pem").touch()
    (tmp_path / ".env").write_text("SPEC_DIR='my skills'\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path.parent)
    sources = ["./my skills", "${SPEC_DIR}/", "~/my skills", "my skills/../my skills"]
    mounts = [f"{source}:/opt/{index}" for index, source in enumerate(sources)]
    spec = SandboxSpec(build=".", mounts=mounts, egress={"extra_ca": "ca.pem"})
    resolved = resolve(spec, tmp_path.relative_to(tmp_path.parent)).spec
    assert [mount.source for mount in resolved.mounts] == [str(tmp_path / "my skills")] * 4
    assert (resolved.build, resolved.egress.extra_ca) == (str(tmp_path), str(tmp_path / "ca.pem"))
    assert resolve(resolved, tmp_path / "elsewhere").spec == resolved


@pytest.mark.parametrize("source", ["absent", "${SPEC_UNSET}", "${SPEC_EMPTY}/usr"])
def test_absent_mounts(tmp_path, monkeypatch, source):
    monkeypatch.setenv("SPEC_EMPTY", "")
    mount = {"source": source, "target": "/opt/a"}
    resolved = resolve(SandboxSpec(mounts=[mount | {"optional": True}]), tmp_path)
    assert resolved.spec.mounts == ()
    assert "/opt/a is left out" in resolved.notices[0]
    with pytest.raises(InvalidInput, match=r"mounts\[0\].source: .*optional: true"):
        resolve(SandboxSpec(mounts=[mount]), tmp_path)


def test_only_named_values_are_taken_and_the_environment_wins(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("SPEC_A=file\nSPEC_B=file\nSPEC_C=other\nSPEC_KEY=hunter2\n")
    monkeypatch.setenv("SPEC_B", "")
    resolved = resolve(SandboxSpec(pass_env=["SPEC_A", "SPEC_B", "SPEC_UNSET"], credentials=ROUTES), tmp_path)
    assert (resolved.passed, resolved.secrets) == ({"SPEC_A": "file", "SPEC_B": ""}, {"SPEC_KEY": "hunter2"})
    [notice] = resolved.notices
    assert notice.startswith("SPEC_UNSET is in pass_env")
    assert "hunter2" not in repr(resolved)


@pytest.mark.parametrize(
    ("values", "secret", "cause"),
    [
        ({"credentials": ROUTES}, "", r"credentials\[0\].secret_env: The secret SPEC_KEY has no value"),
        ({"credentials": ROUTES}, "hunter2\n", "SPEC_KEY holds a line break"),
        ({"credentials": ROUTES}, "\u201chunter2\u201d", "SPEC_KEY is not ASCII"),
        ({"egress": PROXY}, "hunter2", "SPEC_KEY must have the form user:password"),
        ({"pass_env": ["SPEC_KEY"]}, "hunter2\udcff", "SPEC_KEY: .*not UTF-8"),
        ({"credentials": ROUTES, "build": "${SPEC_KEY}"}, "hunter2", "build: SPEC_KEY is a secret"),
        ({"build": "${SPEC_KEY:-a}"}, "hunter2", "build: Write a variable as"),
        ({"build": "$SPEC_KEY"}, "hunter2", "Variables are written"),
        ({"build": __file__, "egress": {"extra_ca": "."}}, "", "(?s)2 mistakes.*not a folder.*not a file"),
    ],
)
def test_mistakes_name_no_value(tmp_path, monkeypatch, values, secret, cause):
    monkeypatch.setenv("SPEC_KEY", secret)
    with pytest.raises(InvalidInput, match=cause) as caught:
        resolve(SandboxSpec(**values), tmp_path)
    assert "hunter2" not in str(caught.value).replace(str(tmp_path), "")


def test_a_broken_dotenv_matters_only_to_specs_that_read_it(tmp_path):
    (tmp_path / ".env").write_text("not a setting\n")
    assert resolve(SandboxSpec(build="."), tmp_path).notices == []
    with pytest.raises(InvalidInput, match=r"\.env, line 1"):
        resolve(SandboxSpec(pass_env=["A"]), tmp_path)


def test_a_virtual_environment_named_dotenv_is_ignored(tmp_path):
    (tmp_path / ".env").mkdir()
    assert environment(tmp_path) == environment(tmp_path / "absent")
