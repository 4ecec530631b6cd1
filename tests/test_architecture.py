"""What docs/architecture.md says of the tree, where import-linter cannot hold it."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = [path.parent for path in ROOT.glob("*/stockade*/__init__.py")]
BACKENDS = ROOT / "supervisor/stockade_supervisor/backends"


def classes(folder):
    for file in folder.rglob("*.py"):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                yield node


@pytest.mark.parametrize("kind", ["protected", "independence"])
def test_the_contracts_name_every_backend(kind):
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if each["type"] == kind)
    named = {module.rpartition(".")[2] for module in contract.get("modules") or contract["protected_modules"]}
    assert named == {path.parent.name for path in BACKENDS.glob("*/__init__.py")} - {"copying", "kept", "shim"}


def test_the_manual_shows_every_folder():
    tree = (ROOT / "docs/architecture.md").read_text().partition("## The tree")[2].split("```")[1]
    folders = [
        folder
        for package in [*PACKAGES, BACKENDS, *(BACKENDS / name for name in ("docker", "kubernetes", "native"))]
        for folder in package.iterdir()
    ]
    names = {folder.name for folder in folders if (folder / "__init__.py").exists()}
    assert names == set(re.findall(r"(?<= )(\w+)/(?=\s)", tree)) - {"stockade"}


def test_the_supervisors_classes_and_the_methods_of_the_seam_state_their_contracts():
    found = list(classes(BACKENDS.parent))
    seam = [each for each in classes(BACKENDS) if "Protocol" in map(ast.unparse, each.bases)]
    methods = [each for node in seam for each in node.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]
    assert {"Runner", "Backend", "Gate"} <= {each.name for each in seam}
    assert [each.name for each in (*found, *methods) if not ast.get_docstring(each)] == []
