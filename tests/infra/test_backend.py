"""Which backend Pulumi gets, and what `stockade env` exports."""

import json
import os

import pytest

from stockade.host.home import Home
from stockade_infra.stacks import shell, state
from stockade_infra.tools import Tools


@pytest.fixture(autouse=True)
def clean_shell(tmp_path, monkeypatch):
    for name in os.environ:
        if "PULUMI" in name:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("STOCKADE_HOME", str(tmp_path / "first home"))
    tools = Tools("mirror", tmp_path / "bin/pulumi", "3.125.0", tmp_path / "plugins")
    monkeypatch.setattr(shell, "ensure_tools", lambda notify: tools)
    monkeypatch.setattr(shell, "_checkout", lambda: None)


@pytest.fixture
def evaluate(monkeypatch):
    def export():
        variables = shell.prepare_shell(print)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return variables

    return export


def test_the_default_is_files_in_the_home_with_a_private_passphrase(evaluate):
    variables = evaluate()
    passphrase = Home().pulumi / "passphrase"
    assert variables["PULUMI_BACKEND_URL"].endswith("/first%20home/pulumi/state")
    assert variables["PULUMI_CONFIG_PASSPHRASE_FILE"] == str(passphrase)
    assert passphrase.stat().st_mode & 0o777 == 0o600
    secret = passphrase.read_text()
    assert len(secret) > 30 and secret not in str(variables)
    assert state.passphrase_file(Home()).read_text() == secret


def test_earlier_exports_are_not_taken_for_the_users_choice(evaluate, monkeypatch, tmp_path):
    evaluate()
    monkeypatch.setenv("STOCKADE_HOME", str(tmp_path / "second"))
    assert state.users_backend() is None
    assert "first" not in str(evaluate())


@pytest.mark.parametrize("chosen_by", ["variable", "login"])
def test_a_users_backend_is_left_alone(evaluate, monkeypatch, tmp_path, chosen_by):
    if chosen_by == "variable":
        monkeypatch.setenv("PULUMI_BACKEND_URL", "file:///theirs")
    else:
        (tmp_path / ".pulumi").mkdir()
        (tmp_path / ".pulumi/credentials.json").write_text(json.dumps({"current": "file:///theirs"}))
    assert not evaluate().keys() & {"PULUMI_BACKEND_URL", "PULUMI_HOME", "PULUMI_CONFIG_PASSPHRASE_FILE"}
    assert state.users_backend() == "file:///theirs"


def test_choosing_a_backend_later_withdraws_the_homes_passphrase(evaluate, monkeypatch):
    evaluate()
    monkeypatch.setenv("PULUMI_BACKEND_URL", "file:///theirs")
    evaluate()
    assert (os.environ["PULUMI_BACKEND_URL"], os.environ["PULUMI_CONFIG_PASSPHRASE_FILE"]) == (
        "file:///theirs",
        "",
    )
