"""What goes into a workspace, and what counts as a change to it."""

import subprocess

import pytest

from stockade.errors import Conflict, InvalidInput
from stockade.host.home import Home
from stockade.review.packing import check_folder

GIT = "git -c user.name=a -c user.email=a@b.test"


def kinds(review):
    return {change.path: change.kind for change in review.changes}


def test_the_copy_has_all_but_secrets(bench):
    bench.send("""mkdir -p sub/empty venv/.env; echo s | tee .env.local sub/.env real.txt .env.example venv/.env/python
        ln -s real.txt .env; ln -s /etc/passwd out; mkfifo pipe; echo x >run; chmod 555 run""")
    left_out = {".env", ".env.local", "sub/.env", "real.txt", "pipe"}
    assert bench.state(bench.copy) == {path: facts for path, facts in bench.state().items() if path not in left_out}
    assert kinds(bench.review()) == {}


def test_a_worktrees_copy_is_a_repository_of_its_own(bench):
    notices = bench.send(f"""git init -q ../main; cd ../main; echo a >a; git add a; {GIT} commit -qm first
        git worktree add -q -b side ../host; cd ../host; echo b >b; git add b; {GIT} commit -qm second""")
    told = bench.in_copy(
        f"git status -s; echo c >a; {GIT} commit -qam third; git log --format=%s; git branch --show-current"
    )
    assert (notices, told.split()) == ([], ["third", "second", "first", "side"])
    assert bench.on_host("git log -1 --format=%s") == "second\n" and kinds(bench.review()) == {"a": "modified"}


def test_a_git_file_cannot_bring_another_repository_along(bench):
    (notice,) = bench.send("git init -q ../other; echo 'gitdir: ../other/.git' >.git")
    assert "no git history" in notice and bench.state(bench.copy) == {}


def test_folders_with_keys_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for folder, words in [("/", "user's home"), (tmp_path / "user", "user's home"), (tmp_path / "a", "state folder")]:
        with pytest.raises(InvalidInput, match=words):
            check_folder(str(folder), Home(tmp_path / "a/state"))


def test_an_edit_that_keeps_size_and_time_is_seen(bench):
    bench.send("echo a >a; echo b >b; touch -r a b")
    assert kinds(bench.review("mv a b")) == {"a": "deleted", "b": "modified"}


def test_what_never_comes_back_is_named(bench):
    bench.send("mkdir .git; echo a >.git/config; echo a >a")
    review = bench.review("""echo b >.git/config; mkdir -p .GIT sub/.git __pycache__; touch .env sub/.env.prod .GIT/x
        touch sub/.git/x __pycache__/a.pyc; mkfifo pipe; ln -s /etc abs; ln -s ../x up; ln -s . here
        ln -s here/../x round; ln -s .git/config hook; ln -s ../a sub/fine; ln -sf /etc/passwd a""")
    assert kinds(review) == {"here": "added", "sub/fine": "added"}
    named = {line.partition(":")[0] for line in review.skipped}
    assert named == {".GIT", ".env", "sub/.env.prod", "pipe", "abs", "up", "round", "hook", "a"}


RULES = """# remark\n*.log\n!keep.log\nbuild/\n/top\ndeep/**\n!deep/kept\na/**/z\n[0-9]*.tmp  \n\\#hash\nsp\\ \nx?y\n"""
PATHS = """x.log keep.log sub/y.log build/o sub/build/o other/build top sub/top deep/lost deep/kept a/z a/b/c/z
1a.tmp a.tmp #hash xay x/y sub/mine sub/more/mine mine sub/z.log only/a.py
only/d/b.py only/d/c.txt .hidden.log""".split()  # noqa: SIM905


def test_gitignore_is_read_as_git_reads_it(bench):
    (bench.host / ".gitignore").write_text(RULES)
    bench.send(r"mkdir sub only; printf '/mine\n!z.log\n' >sub/.gitignore; printf '*\n!*/\n!*.py\n' >only/.gitignore")
    for path in (*PATHS, "sp "):
        (bench.copy / path).parent.mkdir(parents=True, exist_ok=True)
        (bench.copy / path).touch()
    by_git = bench.in_copy("git init -q; git -c core.excludesFile= ls-files -oz --exclude-standard").split("\0")
    assert 5 < len(kinds(bench.review())) < len(PATHS) - 5
    assert set(kinds(bench.review())) == {path for path in by_git if path and not path.endswith(".gitignore")}
    assert set(kinds(bench.review(ignored=True))) == {*PATHS, "sp "}


def test_only_the_hosts_gitignore_counts_and_for_deletions_too(bench):
    bench.send("echo .venv >.gitignore; mkdir .venv; touch .venv/old")
    review = bench.review("echo '*' >.gitignore; touch new; rm -r .venv")
    assert kinds(review) == {".gitignore": "modified", "new": "added"}


def test_too_much_is_refused_before_it_is_read(bench):
    bench.send()
    with pytest.raises(Conflict, match="With huge, the changes pass their limit"):
        bench.review("truncate -s 1T huge")


def test_git_takes_the_diff(bench):
    bench.send(r"""seq 20 >long; printf 'no end' >open; echo a | tee gone mode 'a b' becomes-link; ln -s long link
        printf 'a\r\nb\rc\n' >dos; : >empty""")
    review = bench.review(r"""sed -i s/^7/seven/ long; printf ' here' >>open; rm gone empty; chmod +x mode
        echo b >'a b'; ln -sf open link; ln -sf long becomes-link; echo d >>dos
        mkdir d; : >d/empty; echo é >é
        printf '\377\n' >"$(printf 'odd\n+++ "\377')" """)
    subprocess.run(["git", "apply"], input=b"".join(review.diff()), cwd=bench.host, check=True, capture_output=True)
    assert bench.state() == bench.state(bench.copy)


def test_a_binary_or_large_file_is_only_named(bench):
    bench.send()
    lines = b"".join(bench.review(r"printf 'a\0' >binary; seq 300000 >large").diff()).splitlines()
    assert len(lines) == 6 and lines[5] == b"Binary files /dev/null and b/large differ"
