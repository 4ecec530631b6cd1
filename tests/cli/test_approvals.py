"""`stockade approvals`, `approve` and `deny`."""

import json
import random
import re
import subprocess

import pytest

from stockade_cli.commands.approvals import describe

FACTS = {"id": "0badc0de", "sandbox": None, "rule": "r", "reason": "Why.", "count": 1}
FACTS |= {"asked_by": "someone", "asked_at": "then", "expires_at": "soon"}


def test_any_request_fits_80_plain_columns_and_reads_back_exactly():
    rng = random.Random(6)
    alphabet = [*"'\"\\\n\r\t $;*a\x1b\x7f\x9b\u202e\u200b\u0430\u4e2d\U0001f600", "\\n", "[red]", "x" * 90, " " * 70]
    for _ in range(60):
        argv = ["".join(rng.choices(alphabet, k=rng.randrange(8))) for _ in range(rng.randint(1, 5))]
        lines = list(describe({**FACTS, "argv": argv, "env": {"A": argv[0]}, "reason": argv[0]}))
        assert all(re.fullmatch(r"[ -~]{0,80}", line) for line in lines)
        labels = [line[:14].strip() for line in lines]
        assert [*filter(None, labels)] == ["0badc0de", "command", "in", "env", "rule", "reason", "asked", "expires"]
        *full, last = (line[14:] for line in lines[1 : labels.index("in")])
        shown = "".join(line[:-1] for line in full) + last
        read = subprocess.run(["bash", "-c", f"printf '%s\\0' {shown}"], capture_output=True, env={"LANG": "C.UTF-8"})
        assert read.stdout.decode().split("\0")[:-1] == argv


@pytest.mark.slow
def test_a_request_is_listed_whole_then_approved_or_denied(engineless, tmp_path):
    cli = engineless.cli
    engineless.home.policy.write_text("rules: [{id: ask, command: [echo], verdict: approve, reason: Ask first.}]")
    assert cli("approvals").stdout == "No command is waiting for approval.\n"
    flags = ["-w", tmp_path, "--unprotect", ".git", "-e", "MODE=prod", "--fallback", "host", "--context", "a=b"]
    asked = [json.loads(cli("run", *flags, "--json", "echo", word).stdout)["approval_id"] for word in ("yes", "no")]
    assert [request["id"] for request in json.loads(cli("approvals", "--json").stdout)] == asked
    listing = re.sub(r"\\\n {14}", "", cli("approvals").stdout)
    for part in (*asked, "echo yes", str(tmp_path), ".git", "MODE=prod", "host", "a=b", "Ask first."):
        assert part in listing

    (token,) = cli("approve", asked[0], check=True).stdout.splitlines()
    assert cli("run", *flags, "--approval", token, "echo", "yes").stdout == "yes\n"
    cli("deny", asked[1], check=True)
    for wrong in (*asked, "", "a/b"):
        done = cli("approve", wrong)
        assert (done.returncode, done.stdout) == (1, "")
        assert "request" in done.stderr
        assert "does not know" not in done.stderr
