"""The scene that both tours share: a command that the policy blocks."""

from demo.stage import Stage
from stockade.outcomes import EXIT_REFUSED


def blocked_run(stage: Stage) -> None:
    stage.heading("The policy blocks a dangerous command before anything starts")
    done = stage.run("stockade", "run", "--", "sh", "-c", "rm -rf /")
    stage.expect(done.returncode == EXIT_REFUSED, f"the run is blocked, with exit code {EXIT_REFUSED}")
