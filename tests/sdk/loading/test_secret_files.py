"""A .env file stays out of a sandbox's mounts."""

import pytest

from stockade.errors import InvalidInput
from stockade.loading.secret_files import is_dotenv
from stockade.spec.resolve import resolve
from stockade.spec.sandbox import SandboxSpec


@pytest.mark.parametrize(
    ("name", "secret"),
    [(".env", True), (".env.local", True), (".env.example", False), (".envrc", False), ("env", False)],
)
def test_which_names_hold_secrets(name, secret):
    assert is_dotenv(name) is secret


@pytest.fixture
def skills(tmp_path):
    for name in (".env", ".env.example", "keys.txt"):
        (tmp_path / name).write_text(f"FROM={name}\n")
    (tmp_path / ".env.local").symlink_to("keys.txt")
    return tmp_path


def mounting(source, base):
    return resolve(SandboxSpec(mounts=[{"source": str(source), "target": "/opt/skills"}]), base).spec


def test_resolving_twice_masks_once(skills):
    spec = mounting(skills, skills)
    assert [mount.target for mount in spec.mounts] == ["/opt/skills", "/opt/skills/.env", "/opt/skills/keys.txt"]
    assert resolve(spec, skills).spec == spec


def test_the_file_itself_cannot_be_mounted(skills):
    with pytest.raises(InvalidInput, match="never enters a container"):
        mounting(skills / ".env", skills)


@pytest.mark.docker
def test_the_agent_reads_nothing_of_it(site, skills):
    skills.chmod(0o755)
    box = site.create(**mounting(skills, skills).model_dump(mode="json"))
    read = site.exec(box["name"], "cat", ".env", ".env.local", ".env.example", cwd="/opt/skills")
    assert (read.exit_code, read.stdout) == (0, "FROM=.env.example\n")
