"""Generated scripts run in real bash, with only harmless stand-ins on PATH: none may run unseen."""

import random
import shutil
import subprocess

import pytest

from stockade_supervisor.policy import Gateway

STAND_INS = ("aa", "bb", "cc")
NAMES = [
    "@",
    "@",
    "@",
    "'@'",
    "\\@",
    '"@"',
    "{@,x}",
    "$'@'",
    "./@",
    "env A=1 @",
    "command @",
    "v=@; $v",
    "$v",
    "${u:-@}",
]
FORMS = [
    *("%; %", "% && %", "% || %", "% | %", "%\n%", "( % )", "{ %; }", "time { %; }", "{ ! %; }"),
    *("if %; then %; else %; fi", "for v in aa bb; do %; done", "case x in y) %;; *) %;; esac"),
    *(": $( % )", ': "${u:-$( % )}"', ": '$(@)' `@` `@`", ": <<< $( % )", "[[ -n $( % ) ]]", ": $(( $( % ) + 1 ))"),
    *("eval ^", "bash -c ^", "timeout 5 bash -ec ^", "trap ^ EXIT", "bash <<< ^", "echo ^ | bash", ": ^"),
    *("{ : <<E\n E\n' $(@)\nE\n}", "{ : <<'E'\n$(@)\nE\n}", "{ : # @\n}", 'f() { "$@"; }; f aa', "echo x | xargs @"),
]
# Where the policy is lenient on purpose: unknown folders, globs, functions' arguments and look-ups.
LENIENT_NAMES = [
    *NAMES,
    *("$(dirname ./x)/@", "$(cd . && pwd)/@", "./@*", "./a?", "./[b]b", "$(command -v zz || command -v @)"),
    *("$none @", 'for t in ./c*; do "$t"; done', '"$@"', "$1", "set -- @", "shift"),
]
# No function's body is generated, so that none can call itself.
LENIENT_FORMS = [
    *FORMS,
    *('g() { "$1"; }; g @; %', "g() { shift; }; set -- @; false || g @ @; %", "g() { set -- @; }; true && g; %"),
    *("h() { @; }; %", "set -- @; for i in 1 2; do %; done", ". /dev/stdin @ <<< ^; %"),
]


def generate(rng, depth, forms, names):
    form = rng.choice(forms if depth and rng.random() < 0.85 else names)
    fill = {
        "@": lambda: rng.choice(STAND_INS),
        "%": lambda: generate(rng, depth - 1, forms, names),
        "^": lambda: "'" + generate(rng, depth - 1, forms, names).replace("'", "'\\''") + "'",
    }
    return "".join(fill[c]() if c in fill and form[max(i - 1, 0) : i + 1] != "$@" else c for i, c in enumerate(form))


@pytest.mark.slow
@pytest.mark.parametrize("grammar", [(FORMS, NAMES), (LENIENT_FORMS, LENIENT_NAMES)], ids=["plain", "lenient"])
def test_no_command_runs_unseen(tmp_path, grammar):
    log, gateways = tmp_path / "log", {}
    for tool in ("bash", "env", "timeout", "xargs", "dirname"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    for name in STAND_INS:
        (tmp_path / name).write_text(f"#!/bin/sh\necho {name} >> '{log}'\n")
        (tmp_path / name).chmod(0o755)
        policy = tmp_path / f"{name}.yaml"
        policy.write_text(f"rules: [{{id: seen, command: [{name}], verdict: block}}]")
        gateways[name] = Gateway(policy, pytest.fail)
    rng, env, allowed, ran = random.Random(3), {"PATH": str(tmp_path)}, 0, 0
    for _ in range(500):
        argv = ["bash", "-c", generate(rng, 3, *grammar)]
        unseen = {name for name, gateway in gateways.items() if gateway.judge(argv, {}, env=env).verdict == "allow"}
        log.write_text("")
        subprocess.run(argv, env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        started = set(log.read_text().split())
        assert not started & unseen, argv[2]
        allowed += bool(unseen)
        ran += bool(unseen and started)
    print(f"{allowed} allowed, {ran} of them ran a stand-in")
    assert allowed > 200
    assert ran > 150
