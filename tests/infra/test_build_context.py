"""What enters a build context, and what changes its digest."""

import io
import os
import tarfile
from subprocess import check_output

import pytest

from stockade.building.context import BuildContext
from stockade.errors import InvalidInput
from stockade.host.home import Home
from stockade_infra.sandbox.build_context import stage

FILES = [
    "a.md",
    "b.md",
    "keep.md",
    "x.log",
    "temp1",
    "[odd]",
    "docs/c.md",
    "docs/deep/d.md",
    "docs/deep/e.txt",
    "src/x.log",
    "src/build/out",
    "build/out",
]
RULES = {
    "*.md\n!keep.md": {"a.md", "b.md"},
    "**/*.log": {"x.log", "src/x.log"},
    "build": {"build/out"},
    "# a.md\n\n  /build/  \n./src/../x.log": {"build/out", "x.log"},
    "*/build\ntemp?\n[a-b].md": {"src/build/out", "temp1", "a.md", "b.md"},
    "docs\n!docs/deep/e.txt": {"docs/c.md", "docs/deep/d.md"},
    "docs/**\n[^a].md\n\\[odd\\]": {"docs/c.md", "docs/deep/d.md", "docs/deep/e.txt", "b.md", "[odd]"},
    "*\n!src\nsrc/*.log": set(FILES) - {"src/build/out"},
    "!a.md\na.md": {"a.md"},
}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "context"
    write(path, ["Dockerfile"], "FROM scratch\nCOPY . /\n")
    return path


def write(folder, names, text="text"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def context(folder):
    return BuildContext(folder, Home(folder / "state"))


def staged(folder):
    target = folder.parent / "staged"
    stage(context(folder), target)
    own = {"Dockerfile", ".dockerignore"}
    files = {str(path.relative_to(target)) for path in target.rglob("*") if path.is_file()} - own
    with tarfile.open(fileobj=io.BytesIO(b"".join(context(folder).archive()) + bytes(1024))) as archive:
        assert {member.name for member in archive if member.isfile()} - own == files
    return files


def test_no_env_file_or_home_enters_even_when_asked_for(folder):
    kept = [".env.example", "a/.env.local.sample", "environment.py", "a/.envoy"]
    write(folder, [*kept, ".env", ".env.local", "a/b/.env", "a/.env.production", "state/pulumi/passphrase"])
    (folder / ".dockerignore").write_text("!.env\n!**/.env")
    (folder / "link").symlink_to(".env")
    os.mkfifo(folder / "pipe")
    assert staged(folder) == set(kept)


@pytest.mark.parametrize("rules", RULES)
def test_dockerignore(folder, rules):
    write(folder, FILES)
    (folder / ".dockerignore").write_text(rules)
    assert set(FILES) - staged(folder) == RULES[rules]


@pytest.mark.docker
@pytest.mark.parametrize("rules", list(RULES)[3:8])
def test_docker_reads_these_rules_alike(folder, rules):
    write(folder, FILES, text=str(folder))
    (folder / ".dockerignore").write_text(rules)
    image = check_output(["docker", "build", "--quiet", folder]).decode().strip()
    container = check_output(["docker", "create", image, "unused"]).decode().strip()
    try:
        with tarfile.open(fileobj=io.BytesIO(check_output(["docker", "export", container]))) as files:
            assert set(FILES) - set(files.getnames()) == RULES[rules]
    finally:
        check_output(["docker", "rm", container])
        check_output(["docker", "rmi", image])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_dockerignore_as_windows_saves_it(folder, encoding):
    write(folder, ["key.pem", "code.py", "notes"])
    (folder / ".dockerignore").write_text("*.pem\r\nnotes\r\n", encoding=encoding)
    assert staged(folder) == {"code.py"}


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        (lambda folder: write(folder, ["code"], "other"), True),
        (lambda folder: (folder / "code").rename(folder / "moved"), True),
        (lambda folder: (folder / "code").chmod(0o755), True),
        (lambda folder: os.utime(folder / "code", (0, 0)), False),
        (lambda folder: write(folder, [".env", "x.log"]), False),
    ],
)
def test_digest(folder, change, counts):
    write(folder, ["code"])
    (folder / ".dockerignore").write_text("*.log")
    before = context(folder).digest
    change(folder)
    assert (context(folder).digest != before) is counts


def test_staging_again_drops_deleted_files(folder):
    write(folder, ["old"])
    staged(folder)
    (folder / "old").unlink()
    assert staged(folder) == set()


def test_a_file_that_changes_after_the_digest_is_not_sent_under_it(folder):
    write(folder, ["code"])
    before = context(folder)
    write(folder, ["code"], "next")
    with pytest.raises(InvalidInput, match="code: It changed"):
        list(before.archive())


def test_a_dockerfiles_own_rules_replace_the_folders(folder):
    write(folder, ["a", "b"])
    (folder / ".dockerignore").write_text("a")
    (folder / "Dockerfile.dockerignore").write_text("b\n*.dockerignore")
    assert staged(folder) == {"a"}


def test_mistakes_are_named(folder, monkeypatch):
    with pytest.raises(InvalidInput, match="no Dockerfile in"):
        context(folder.parent)
    (folder / ".dockerignore").write_text("fine\n[oops")
    with pytest.raises(InvalidInput, match=r"\.dockerignore, line 2"):
        context(folder)
    monkeypatch.setenv("HOME", str(folder))
    with pytest.raises(InvalidInput, match="may hold keys"):
        context(folder)


def test_a_dockerfile_in_utf_16_is_staged_as_docker_reads_it(folder):
    text = "FROM scratch\nLABEL author=Zoë\n"
    (folder / "Dockerfile").write_text(text, encoding="utf-16")
    staged(folder)
    assert (folder.parent / "staged/Dockerfile").read_bytes() == text.encode()


def test_a_dockerfile_in_latin_1_is_staged_as_it_is(folder):
    (folder / "Dockerfile").write_bytes(data := b"# Zo\xeb\nFROM scratch\n")
    staged(folder)
    assert (folder.parent / "staged/Dockerfile").read_bytes() == data
