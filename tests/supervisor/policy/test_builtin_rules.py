"""The built-in rules, against a table of commands and their harmless look-alikes."""

import re
from pathlib import Path

import pytest

from stockade_supervisor.policy import Gateway, Verdict
from stockade_supervisor.policy.rules.catalogue import BuiltIn

HERE = Path(__file__).parent
VERDICTS = {rule.id: rule.verdict for rule in BuiltIn} | {"default": Verdict.allow}


def read_table():
    rule = None
    for line in (HERE / "commands.txt").read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\[([a-z-]+)\]", line):
            rule = heading[1]
        elif line and not line.startswith("#"):
            yield line.replace("⏎", "\n"), rule


TABLE = list(read_table())


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    return Gateway(tmp_path_factory.mktemp("home") / "policy.yaml", pytest.fail)


@pytest.mark.parametrize(("script", "rule"), TABLE)
def test_a_script_meets_its_rule(gateway, script, rule):
    ruling = gateway.judge(["bash", "-c", script], {})
    assert (ruling.rule, ruling.verdict) == (rule, VERDICTS[rule]), ruling.reason
    assert ruling.reason.isprintable()


def test_the_table_is_large_and_half_harmless():
    assert len(set(TABLE)) >= 150
    assert 0.45 <= sum(rule == "default" for _, rule in TABLE) / len(TABLE) <= 0.55


@pytest.mark.parametrize(
    ("argv", "options", "rule"),
    [
        (["rm", "-rf", "/"], {}, "remove-root"),
        (["rm", "-rf", "/*"], {}, "remove-root"),
        (["rm", "-rf", "~"], {}, "remove-home"),
        (["rm", "-rf", "$HOME"], {}, "remove-home"),
        (["rm", "-rf", "*"], {}, "default"),
        (["echo", "a", ";", "rm", "-rf", "/"], {}, "default"),
        (["echo", "$(git push)"], {}, "default"),
        (["rm", "-rf", "."], {"cwd": "/"}, "remove-root"),
        (["rm", "-rf", "../home/agent"], {"cwd": "/data"}, "remove-home"),
        (["sh", "-c", "rm -rf ~"], {"env": {"HOME": "/srv/me"}}, "remove-home"),
        (["sh", "-c", "$TOOL push"], {"env": {"TOOL": "git"}}, "git-push"),
        (["sh", "-c", "$TOOL push"], {"env": {"TOOL": "echo"}}, "default"),
        (["sh", "-c", 'rm -rf "$OUT"'], {"env": {"OUT": "/"}}, "remove-root"),
        (["bash", "script.sh"], {"env": {"BASH_ENV": "$(git push)"}}, "git-push"),
        (["bash", "script.sh"], {"env": {"BASH_ENV": "/etc/profile"}}, "default"),
        (["git", "log"], {"env": {"GIT_PAGER": "npm publish"}}, "publish-package"),
        (["env", "BASH_FUNC_ls%%=() { git push; }", "bash", "-c", "ls"], {}, "git-push"),
        (["sh", "-c", 'f() { exit 1; }; [ -e x ] || f "$(id) bad"; exec "$@"', "sh", "ls"], {}, "default"),
        (["bash"], {"stdin": True}, "default"),
        (["sh", "-c", 'eval "$(cat)"'], {"stdin": True}, "unknown-code"),
        (["sh", "-c", r"echo $'\' ; git push ; #'"], {}, "git-push"),
        (["bash", "-c", r"echo $'\' ; git push ; #'"], {}, "default"),
    ],
)
def test_argv_env_and_folder_count(gateway, argv, options, rule):
    assert gateway.judge(argv, {}, **options).rule == rule


def test_a_reason_names_the_part_and_a_remedy(gateway):
    assert gateway.judge(["sh", "-c", "make && sudo rm -rf /*"], {}).reason == (
        "`rm -rf /*` removes the root or a system folder. Name the folder that you mean, such as ./build."
    )


def test_the_manual_lists_every_rule_with_its_verdict():
    manual = (HERE.parents[2] / "docs/policy.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"(?m)^\| `([a-z-]+)` \| (block|approve) \|", manual))
    assert listed == {rule.id: rule.verdict for rule in BuiltIn}
