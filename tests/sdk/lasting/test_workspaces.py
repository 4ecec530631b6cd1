"""A workspace's way into a real sandbox, and its changes' way back."""

import subprocess

import pytest

from stockade import ChangedFile, Conflict, InvalidInput, Refused, Sandbox, aio

pytestmark = pytest.mark.docker


@pytest.fixture
def project(tmp_path):
    script = """git init -q; echo one | tee a.txt gone .env; git add a.txt gone
        git -c user.name=a -c user.email=a@b.test commit -qm first"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path


@pytest.mark.parametrize("profile", ["strict", "root"])
def test_the_agent_works_and_commits_in_a_copy(shared, project, profile):
    agent = ["sh", "-c", "ls -A >/data/at-start; exec sleep 600"]
    with Sandbox.create(workspace=project, profile=profile, command=agent, grace=0) as box:
        assert box.read_file("/data/at-start").split() == [b".git", b"a.txt", b"gone"]
        work = "echo two >>a.txt; rm gone; echo x >run; chmod +x run; git add -A; git commit -qm second; echo k >.env"
        assert box.exec(["sh", "-ec", work]).ok
        changes = box.changes()
        box.write_file("later", "not reviewed")
        assert changes.files == [("a.txt", "modified"), ("gone", "deleted"), ChangedFile("run", "added")]
        assert "+two\n" in changes.diff() and changes.skipped == [".env: no .env file is ever written"]
        assert (project / "a.txt").read_text() == "one\n"

        changes.apply()
        told = subprocess.check_output(
            "git status -s; git log --format=%s; cat .env; test -x run", shell=True, cwd=project
        )
        assert told == b" M a.txt\n D gone\n?? .env\n?? run\nfirst\none\n"

        box.write_file("a.txt", "three\n")
        box.stop()
        again = box.changes()
        assert again.files == [("a.txt", "modified"), ("later", "added")] and "-two\n" in again.diff()
    again.apply()
    assert (project / "a.txt").read_text() == "three\n" and not list(shared.home.path.glob("uploads/*"))


@pytest.mark.docker_only
async def test_a_snapshot_carries_the_workspace_unless_another_is_given(shared, project):
    async with aio.Sandbox.create(workspace=project) as box:
        await box.exec(["sh", "-c", "echo prepared >a.txt; touch ~/installed"])
        name = (await box.snapshot()).name
    (project / "a.txt").write_text("the host's\n")

    async with aio.Sandbox.create(snapshot=name) as later:
        changes = await later.changes()
        assert "-one\n+prepared\n" in await changes.diff()
        with pytest.raises(Conflict, match=r"a\.txt"):
            await changes.apply()
    async with aio.Sandbox.create(snapshot=name, workspace=project) as fresh:
        assert (await fresh.exec(["sh", "-c", "cat a.txt ~/installed"])).stdout == "the host's\n"
        assert (await fresh.changes()).files == []
    await aio.Sandbox.remove_snapshot(name)
    assert not list(shared.home.path.glob("snapshots/*"))


def test_what_cannot_be_a_workspace_is_refused(shared, project):
    for keys, kind, words in [
        ({"workspace": project / "absent"}, InvalidInput, "does not exist"),
        ({"workspace": project, "limits": {"disk": "1g"}}, Refused, "cannot bound a workspace"),
        ({"workspace": project, "mounts": [f"{project}:/workspace/x"]}, InvalidInput, "overlaps /workspace"),
    ]:
        with pytest.raises(kind, match=words):
            Sandbox.create(**keys)
    (project / ".gitignore").write_bytes(b"a\0b\nc")
    with pytest.raises(InvalidInput, match=r"\.gitignore, line 1"):
        Sandbox.create(workspace=project)
    with pytest.raises(InvalidInput, match="reads no caller's folder"):
        shared.create(workspace=str(project))
    assert Sandbox.list() == []
