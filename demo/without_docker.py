"""The short tour, for a host without Docker: one-shot commands under bubblewrap."""

from demo.policy_scene import blocked_run
from demo.stage import Stage

_NEEDS_DOCKER = """\
Sandboxes (`up`, `exec`, `verify`), allow-lists, credential routes, TTLs and the
limits on memory, CPU and processes all need Docker, and never fall back.
Start Docker, and run the demo again to see them."""


def tour(stage: Stage) -> None:
    stage.heading("Docker does not answer, so a run falls back to bubblewrap, and says so")
    (stage.folder / ".env").write_text("API_KEY=made-up-for-the-demo\n")
    run = ("stockade", "run", "-w", ".", "--")
    done = stage.run(*run, "sh", "-c", "echo $((6 * 7)) | tee answer")
    stage.expect(done.returncode == 0 and "bubblewrap" in done.stdout, "the command runs, with a warning")
    stage.expect(stage.run("cat", "answer").stdout == "42\n", "its file is in the workspace")

    stage.heading("It sees neither the workspace's keys nor a writable system")
    done = stage.run(*run, "sh", "-c", "wc -c .env; touch /usr/bin/implant")
    stage.expect("0 .env" in done.stdout, ".env is masked")
    stage.expect("Read-only file system" in done.stdout, "the system is read-only")

    blocked_run(stage)

    stage.heading("Each fallback is counted, so that on-call hears of it")
    found = stage.metrics("stockade_fallbacks_total", "stockade_blocks_total")
    stage.expect(found.get('stockade_fallbacks_total{isolation="bubblewrap"}') == 2, "both fallbacks are counted")

    stage.heading("What needs Docker")
    stage.say(_NEEDS_DOCKER)
