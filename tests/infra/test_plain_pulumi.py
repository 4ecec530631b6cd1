"""Plain `pulumi` after `eval "$(stockade env)"`: the example stack, and a user's own program."""

import json
import shutil

import pytest
import yaml

from tests.support.deployments import (
    CHECKOUT,
    cause_repair,
    leftovers,
    life,
    pulumi,
    remove_built_images,
)
from tests.support.ports import unused_port
from tests.support.site import Site, eventually, inspect, unique

pytestmark = [pytest.mark.docker, pytest.mark.timeout(600)]

NO_CHANGES = ("preview", "--refresh", "--expect-no-changes")
WEAKENED = """
import pulumi
from stockade.spec import SandboxSpec
from stockade_infra import Sandbox

def weaken(args):
    if args.type_.endswith(":Container") and args.name.endswith("-agent"):
        return pulumi.ResourceTransformationResult(args.props | {{"read_only": False}}, args.opts)

Sandbox("{}", SandboxSpec(ttl="2h"), pulumi.ResourceOptions(transformations=[weaken]))
"""


@pytest.fixture
def spaced(tmp_path):
    with Site(tmp_path / "my home") as site:
        yield site
        remove_built_images(site)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the stack, whose names and port no other test has. Returns its folder and the names."""
    folder = tmp_path / "check out"
    shutil.copytree(CHECKOUT / "examples/web-agent", folder / "examples/web-agent")
    shutil.copytree(CHECKOUT / "infra", folder / "infra", ignore=shutil.ignore_patterns("stockade_infra"))
    # Somebody's own project around the checkout, which must not decide how the program is run.
    (tmp_path / "uv.lock").touch()
    project = yaml.safe_load((CHECKOUT / "Pulumi.yaml").read_text().replace("15173", str(unused_port())))
    setting = project["config"]["stockade:sandboxes"]
    names = {name: unique(name) for name in setting["value"]}
    setting["value"] = {names[name]: spec for name, spec in setting["value"].items()}
    (folder / "Pulumi.yaml").write_text(yaml.safe_dump(project))
    return folder, names


def test_the_example_stack_from_preview_to_destroy(spaced, checkout):
    folder, names = checkout
    scratch, coder, web = names["scratch"], names["coder"], names["web"]
    assert yaml.safe_load((folder / "Pulumi.yaml").read_text())["runtime"]["options"]["toolchain"] == "pip"
    pulumi(folder, "preview")
    assert spaced.call("GET", "sandboxes") == leftovers(spaced) == spaced.objects("volume") == []

    pulumi(folder, "up", "--yes", "--skip-preview")
    exported = json.loads(pulumi(folder, "stack", "output", "--json").stdout)["sandboxes"]
    for name in names.values():
        row = spaced.row(name)
        assert row["state"] == "running" and exported[name].items() <= row.items()

    # One update shortens a TTL into the past and changes an allow-list, after a repair of the third sandbox.
    untouched = life(spaced.row(coder))
    pulumi(folder, "config", "set", "--path", f"stockade:sandboxes.{web}.ttl", "1s")
    pulumi(folder, "config", "set", "--path", f"stockade:sandboxes.{coder}.egress.allow[0]", "new.test")
    cause_repair(spaced, scratch, "network")
    pulumi(folder, "up", "--yes", "--skip-preview")
    assert life(spaced.row(coder)) == untouched
    assert spaced.exec(scratch, "true").exit_code == 0
    eventually(lambda: spaced.row(web)["state"] == "expired")
    assert f"stockade start {web}" in pulumi(folder, *NO_CHANGES).stdout

    (folder / "examples/web-agent/index.html").write_text("changed")
    steps = json.loads(pulumi(folder, "preview", "--json", "--refresh=false").stdout)["steps"]
    changing = {step["urn"].rpartition("::")[2] for step in steps if step["op"] != "same"}
    assert changing == {f"{web}-agent", web}

    cause_repair(spaced, coder, "gate")
    pulumi(folder, "destroy", "--yes", "--skip-preview")
    assert leftovers(spaced) == spaced.call("GET", "sandboxes") == []
    assert len(spaced.objects("volume")) == 3
    assert inspect(f"stockade/build:{spaced.home.id}-{web}", "image")


def test_a_weakened_container_fails_the_update_on_the_users_own_backend(site, tmp_path):
    name = unique()
    (tmp_path / "Pulumi.yaml").write_text("{name: theirs, runtime: python}")
    (tmp_path / "__main__.py").write_text(WEAKENED.format(name))
    own = {"PULUMI_BACKEND_URL": tmp_path.as_uri(), "PULUMI_CONFIG_PASSPHRASE": "", "PULUMI_HOME": str(tmp_path)}
    pulumi(tmp_path, "stack", "init", "prod", **own)
    done = pulumi(tmp_path, "up", "--yes", "--skip-preview", check=False, **own)
    assert done.returncode and "agent.read_only is False" in done.stdout and "Traceback" not in done.stdout
    assert inspect(site.row(name)["container"])["State"]["Status"] == "created"
    assert (tmp_path / ".pulumi/stacks/theirs/prod.json").exists()

    elsewhere = {"STOCKADE_HOME": str(tmp_path / "other")}
    done = pulumi(tmp_path, "destroy", "--yes", "--skip-preview", check=False, **own | elsewhere)
    assert done.returncode and "Set STOCKADE_HOME" in done.stdout
    pulumi(tmp_path, "destroy", "--yes", "--skip-preview", **own)
    assert leftovers(site) == []


def test_an_agent_that_fails_at_once_fails_the_update_and_spares_the_others(spaced, checkout):
    folder, _ = checkout
    failing, sound = unique(), unique()
    once = "test -e tried && exec sleep infinity; touch tried; echo last words; exit 3"
    sandboxes = {failing: {"command": ["sh", "-c", once]}, sound: {"profile": "root"}}
    project = yaml.safe_load((folder / "Pulumi.yaml").read_text())
    project["config"]["stockade:sandboxes"]["value"] = sandboxes
    (folder / "Pulumi.yaml").write_text(yaml.safe_dump(project))
    done = pulumi(folder, "up", "--yes", "--skip-preview", check=False)
    assert (bool(done.returncode), "exit code 3" in done.stdout, "last words" in done.stdout) == (True,) * 3, done
    assert (spaced.row(failing)["state"], spaced.row(sound)["state"]) == ("stopped", "running")

    before = life(spaced.row(sound))
    spaced.cli("start", failing, check=True)
    pulumi(folder, "up", "--yes", "--skip-preview")
    pulumi(folder, *NO_CHANGES)
    assert (spaced.row(failing)["state"], life(spaced.row(sound))) == ("running", before)
