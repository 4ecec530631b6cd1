"""Prepares a project once, forks five attempts, tests each, and applies the winner: attempts.py PROJECT [SPEC]."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from stockade import Sandbox
from stockade.spec.resolve import load_spec

SPEC = Path(__file__).with_name("sandbox.yaml")
TEST = """\
import tinycss2


def test_minify():
    assert tinycss2.minify('a:/* why */b') == 'a:b'
    assert tinycss2.minify('a:"/* text */"') == 'a:"/* text */"'
"""
ATTEMPTS = {
    "as it is": "css",
    "strip the marks": "css.replace('/*', '').replace('*/', '')",
    "cut by pattern": "__import__('re').sub(r'/[*].*?[*]/', '', css)",
    "parse and skip": "serialize(parse_component_value_list(css, skip_comments=True))",
    "parse and keep": "serialize(parse_component_value_list(css))",
}


def passes(fork: Sandbox, body: str) -> bool:
    source = fork.read_file("tinycss2/__init__.py").decode()
    fork.write_file("tinycss2/__init__.py", f"{source}\n\ndef minify(css):\n    return {body}\n")
    return fork.exec(["pytest", "-qx"], timeout="5m").ok


def main(project: str, spec: str | Path = SPEC) -> None:
    with ExitStack() as sandboxes:
        box = sandboxes.enter_context(Sandbox.create(load_spec(spec), workspace=project))
        installed = box.exec(["pip", "install", "-e", ".", "pytest"], timeout="5m")
        if not installed.ok:
            sys.exit(installed.reason or installed.stderr)
        box.write_file("tests/test_minify.py", TEST)

        forks = [sandboxes.enter_context(fork) for fork in box.fork(len(ATTEMPTS))]
        with ThreadPoolExecutor() as threads:
            results = list(threads.map(passes, forks, ATTEMPTS.values()))
        for name, passed in zip(ATTEMPTS, results, strict=True):
            print(f"{name}: {'passes' if passed else 'fails'}")
        if not any(results):
            sys.exit("No attempt passes, so nothing is applied.")

        changes = forks[results.index(True)].changes()
        print(changes.diff())
        print("Applied:", ", ".join(file.path for file in changes.apply()))


if __name__ == "__main__":
    main(*sys.argv[1:])
