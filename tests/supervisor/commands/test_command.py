"""What an approver and the journal are shown of a command."""

import pytest

from stockade.spec.run import RunSpec
from stockade_supervisor.commands.command import Command


@pytest.mark.parametrize(
    ("value", "shown"),
    [("sk-live_0123456789", "[masked]"), ("--force", "--force"), ("main; make publish", "main; make publish")],
)
def test_a_variable_named_like_a_secret_hides_a_key_but_no_flag_or_code(value, shown):
    command = Command(RunSpec(argv=["sh", "-c", f"git push origin {value}"], env={"ANY_KEY": value}))
    assert command.shown(())["env"] == {"ANY_KEY": "[masked]"}
    assert command.shown(())["argv"][2] == command.recorded(())["argv"][2] == f"git push origin {shown}"
