"""`stockade up` on the real engine: what it deploys, and what each kind of change does."""

import ipaddress
import json
import os
import re

import pytest

from stockade import Sandbox
from tests.support.deployments import cause_repair, leftovers, life, pulumi, up
from tests.support.needs import need
from tests.support.ports import unused_port
from tests.support.site import docker, eventually, inspect, unique

pytestmark = pytest.mark.docker

KEY, NEW_KEY, MODEL = (os.urandom(8).hex() for _ in range(3))
ROUTE = {"upstream": "https://api.test", "header": "X-Key: {secret}", "secret_env": "API_KEY", "url_env": "URL"}


class Deployed:
    def __init__(self, site, folder):
        self.site, self.name, self.file = site, unique(), folder / "spec.yaml"
        (folder / "skills:v1").mkdir()
        (folder / ".env").write_text(f"API_KEY={KEY}\nMODEL={MODEL}\n")
        self.spec = {
            "limits": {"memory": "300m", "cpus": 0.05, "pids": 50},
            "labels": {"team": "search"},
            "env": {"GREETING": "a b=c"},
            "pass_env": ["MODEL"],
            "mounts": [{"source": str(folder / "skills:v1"), "target": "/opt/skills"}],
            "ports": [f"{unused_port()}:80"],
            "egress": {"resolvers": ["127.0.0.9"]},
            "credentials": [ROUTE],
        }
        self.file.write_text(json.dumps(self.spec))

    def up(self, *flags, **env):
        return up(self.site, self.name, "-f", self.file, *flags, env=os.environ | env)

    def gate_file(self, path):
        return docker("exec", self.site.row(self.name)["gate"], "cat", f"/run/stockade/{path}")


@pytest.fixture(scope="module")
def box(shared, tmp_path_factory):
    deployed = Deployed(shared, tmp_path_factory.mktemp("spec"))
    deployed.up()
    return deployed


def comparable(site, name):
    """`docker inspect` of all of a sandbox's objects, without what must differ between two sandboxes."""
    row, claim = site.row(name), site.call("GET", f"claims/{name}")["claim"]
    result = {"volume": {k: inspect(row["volume"], "volume")[k] for k in ("Driver", "Labels", "Options")}}
    for key in ("network", "outer_network"):
        network = inspect(row[key], "network")
        # Newer engines drop this option if the request also has EnableIPv6, which is compared.
        network["Options"].pop("com.docker.network.enable_ipv6", None)
        result[key] = {k: network[k] for k in network.keys() - {"Id", "Created", "Containers"}}
    for key in ("gate", "container"):
        data = inspect(row[key])
        data["Config"]["Env"].sort()
        data["HostConfig"]["Mounts"].sort(key=lambda mount: mount["Target"])
        addresses = {n: link["IPAMConfig"] for n, link in data["NetworkSettings"]["Networks"].items()}
        result[key] = {"Config": data["Config"], "HostConfig": data["HostConfig"], "addresses": addresses}
    text = json.dumps(without_blanks(result)).replace(name, "NAME").replace(inspect(row["gate"])["Id"], "GATE")
    for role in ("inner", "outer"):
        for index, address in enumerate(ipaddress.ip_network(claim[f"{role}_subnet"])):
            text = re.sub(rf"{re.escape(str(address))}\b", f"{role}+{index}", text)
    return json.loads(text)


def without_blanks(value):
    """The engine stores an unset field as null, empty or absent, as its client happened to send it."""
    if isinstance(value, list):
        return [without_blanks(item) for item in value]
    if isinstance(value, dict):
        cleaned = {key: without_blanks(item) for key, item in value.items()}
        return {key: item for key, item in cleaned.items() if item or key.endswith("/tcp")}
    return value


def test_pulumi_and_the_supervisor_render_the_same_objects(shared, box):
    ports = {"ports": [f"{unused_port()}:80"]}
    twin = shared.create(**box.spec | ports, passed={"MODEL": MODEL}, secrets={"API_KEY": KEY})["name"]
    ours, theirs = comparable(shared, box.name), comparable(shared, twin)
    for rendered in (ours, theirs):
        del rendered["gate"]["HostConfig"]["PortBindings"]["20000/tcp"][0]["HostPort"]
    assert ours["container"]["HostConfig"]["PidsLimit"] == 50
    assert ours == theirs

    assert "and its data" in shared.cli("down", twin, check=True).stdout
    assert leftovers(shared, sandbox=twin) + shared.objects("volume", sandbox=twin) == []


def test_up_again_replaces_nothing_and_sets_another_cpu_limit_in_place(shared, box):
    """Whatever defaults the engine has added to what Pulumi asked for."""

    def objects(row):
        networks = [inspect(row[key], "network")["Id"] for key in ("network", "outer_network")]
        return life(row), inspect(row["gate"])["Id"], networks

    before = objects(shared.row(box.name))
    assert objects(box.up()) == before

    # After an unfinished update, the next one reads every object from the engine first.
    [stack] = shared.home.pulumi.glob(f"stacks/*/{box.name}")
    (stack / "unfinished").touch()
    box.spec["limits"]["cpus"] = 1 / 3
    box.file.write_text(json.dumps(box.spec))
    row = box.up()
    assert objects(row) == before
    assert inspect(row["container"])["HostConfig"]["NanoCpus"] == 333_333_333
    assert shared.events("drift") == []


def test_the_allow_list_and_the_key_change_while_the_agent_runs(shared, box):
    before = life(shared.row(box.name))
    assert KEY in box.gate_file("secrets/secrets.json")
    assert life(box.up("--allow", "new.test")) == before
    assert "new.test" in box.gate_file("control/config.json")
    assert life(box.up("--allow", "new.test", API_KEY=NEW_KEY)) == before
    assert json.loads(box.gate_file("secrets/secrets.json")) == {"API_KEY": NEW_KEY}


def test_state_holds_no_key_and_passed_values_only_encrypted(shared, box):
    assert shared.exec(box.name, "printenv", "MODEL").stdout == f"{MODEL}\n"
    files = [file for file in shared.home.pulumi.rglob("*") if file.is_file()]
    assert [file for file in files for value in (KEY, NEW_KEY, MODEL) if value in file.read_text()] == []
    [folder] = shared.home.pulumi.glob(f"stacks/*/{box.name}")
    export = ["stack", "export", "--stack", box.name, "--show-secrets"]
    backend = {"PULUMI_BACKEND_URL": (shared.home.pulumi / "state").as_uri(), "PULUMI_HOME": str(box.file.parent)}
    passphrase = (shared.home.pulumi / "passphrase").read_text()
    decrypted = pulumi(folder, *export, **backend, PULUMI_CONFIG_PASSPHRASE=passphrase).stdout
    assert MODEL in decrypted and KEY not in decrypted and NEW_KEY not in decrypted


def test_a_missing_secret_fails_by_name_and_leaves_the_sandbox_alone(shared, box):
    before = life(shared.row(box.name))
    done = shared.cli("up", box.name, "-f", box.file, env=os.environ | {"API_KEY": ""})
    assert done.returncode == 1 and "API_KEY has no value" in done.stderr
    assert life(shared.row(box.name)) == before


def test_a_replacement_keeps_the_data_and_the_deadline(shared, box):
    shared.exec(box.name, "sh", "-c", "echo kept > /data/file")
    before = life(shared.row(box.name))
    row = box.up("--memory", "0.3g")
    assert life(row)[0] != before[0] and life(row)[2] == before[2]
    assert shared.exec(box.name, "cat", "/data/file").stdout == "kept\n"


@pytest.mark.parametrize("parts", [["agent"], ["network", "gate"]], ids=" and ".join)
def test_up_converges_after_a_repair(shared, box, parts):
    deadline = shared.row(box.name)["expires_at"]
    for part in parts:
        cause_repair(shared, box.name, part)
    row = box.up()
    assert (row["state"], row["expires_at"]) == ("running", deadline)
    assert shared.call("GET", f"claims/{box.name}")["stand_ins"] == []
    assert len(leftovers(shared, sandbox=box.name)) == 4
    assert shared.exec(box.name, "true").exit_code == 0


def test_data_under_a_quota_outlasts_a_replacement_and_an_expiry_which_up_does_not_undo(shared):
    need(os.geteuid() == 0, "root, to attach a loop device")
    name = unique()
    up(shared, name, "--disk=32m")
    filled = shared.exec(name, "sh", "-c", "echo kept > file; head -c 40M /dev/zero > big")
    assert "No space left" in filled.stderr
    changed = ("--disk=32m", "-e", "NEW=1", "--ttl=2s")
    up(shared, name, *changed)
    eventually(lambda: shared.row(name)["state"] == "expired")
    assert Sandbox.connect(name).read_file("file") == b"kept\n"
    row = up(shared, name, *changed)
    assert row["state"] == "expired" and f"stockade start {name}" in row["notices"][0]
    assert not inspect(row["container"])["State"]["Running"]

    shared.cli("down", name, check=True)
    assert (leftovers(shared, sandbox=name), shared.objects("volume", sandbox=name)) == ([], [row["volume"]])
    assert list(shared.home.pulumi.glob(f"state/.pulumi/stacks/*/{name}.json")) == []
    assert "Deleted the data" in shared.cli("down", name, "--purge", check=True).stdout
    assert shared.objects("volume", sandbox=name) == []
