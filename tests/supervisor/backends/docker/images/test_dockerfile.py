"""What is read from a Dockerfile before its build."""

import pytest

from stockade_supervisor.backends.docker.images.dockerfile import Dockerfile

STAGES = "FROM a AS one\nFROM b as Two\nCOPY --from=0 x y\nFROM c AS unused\nFROM two\nCOPY --from=d:1 x y"


@pytest.mark.parametrize(
    ("text", "args", "target", "images"),
    [
        ("# FROM no\n  from --platform=linux/amd64 \\\n # note\n a:1\nRUN echo \\\n FROM no", {}, "", ["a:1"]),
        ("FROM scratch", {}, "", []),
        ('ARG V="3.12" OS\nARG I=python:$V\nFROM ${I}-${OS:-slim}', {}, "", ["python:3.12-slim"]),
        ("ARG V=1\nFROM a:$V\nARG V=3", {"V": "2"}, "", ["a:2"]),
        ("FROM a:$TARGETARCH", {}, "", []),
        (STAGES, {}, "", ["a", "b", "d:1"]),
        (STAGES, {}, "unused", ["c"]),
        ("FROM a AS a\nRUN --mount=type=bind,from=b,target=/b tool --from=no", {}, "", ["a", "b"]),
        ("FROM a\nRUN python3 <<'END'\nfrom os import path\nEND\nCOPY --from=b x y", {}, "", ["a", "b"]),
        ('FROM a\nRUN echo "1 <<two three"\nFROM b', {}, "", ["b"]),
        ("", {}, "", []),
    ],
)
def test_images(text, args, target, images):
    assert Dockerfile(text).images(args, target) == images


@pytest.mark.parametrize(
    ("step", "copies"),
    [("COPY . /a", True), ("ADD ./ .", True), ('COPY ["*", "/a/"]', True), ("COPY a .", False), ("COPY *.py .", False)],
)
def test_may_copy(step, copies):
    assert Dockerfile(f"FROM a\n{step}\nCOPY --from=b . .").may_copy("Dockerfile") is copies


def test_the_frontend_is_named_only_at_the_top():
    named = Dockerfile("# check=skip=all\n#syntax = docker/dockerfile:1\nFROM a")
    assert named.frontend == "docker/dockerfile:1"
    assert named.without_frontend().text == "# check=skip=all\n#\nFROM a"
    assert Dockerfile("FROM a\n# syntax=b").frontend is None
