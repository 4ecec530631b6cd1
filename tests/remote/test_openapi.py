"""The OpenAPI file is current and true, and no request that it describes is a server error."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.reference import DOCS
from tests.support.routes import openapi_text, served_routes

FILE = DOCS / "schema/openapi.json"
# No request may wait for long, or end the token in use. Most name the one sandbox, so that they get past the 404.
HOOKS = """
import os
import schemathesis
from stockade.client import routes

@schemathesis.hook
def before_call(context, case, kwargs):
    path, body = case.path_parameters or {}, case.body
    if "name" in path and len(str(path["name"])) % 4 and case.method != "DELETE":
        path["name"] = os.environ["FUZZED"]
    if str(path.get("token")).startswith("fuzzing"):
        path["token"] = "another"
    if isinstance(body, dict) and str(body.get("name")).startswith("fuzzing"):
        body["name"] = "another"
    if isinstance(case.query, dict):
        case.query.pop("wait", None)
    if isinstance(body, dict):
        for key in ("wait", "wait_approval", "follow"):
            body.pop(key, None)

@schemathesis.hook
def after_call(context, case, response):
    if (case.method, case.path, response.status_code) == ("POST", "/v1/sandboxes", 200):
        routes.release_claim(response.json()["name"], "sdk").send()
"""


def test_the_file_is_current_and_has_every_route():
    assert FILE.read_text() == openapi_text(), "run `make generate`"
    paths = json.loads(FILE.read_text())["paths"]
    described = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert described == {route for route in served_routes() if not route.startswith("HEAD")}


@pytest.mark.docker
@pytest.mark.timeout(900)
@pytest.mark.parametrize("role", ["agent", "admin"])
def test_schemathesis_finds_no_server_error(server, tmp_path, role):
    """FUZZ_EXAMPLES, FUZZ_PHASES and FUZZ_SEED ask for a longer search."""
    for row in server.call("GET", "sandboxes"):
        server.call("DELETE", f"claims/{row['name']}", {"owner": "sdk"})
    server.configure(pool={"size": 0}, ceilings={"sandboxes": 5, "timeout": "2s", "snapshots": 2, "processes": 4})
    token = server.token(f"fuzzing-{role}", role)
    name = server.ask(token, "POST /v1/sandboxes", {"spec": {}}).json["name"]
    (tmp_path / "hooks.py").write_text(HOOKS)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    argv = [Path(sys.executable).with_name("schemathesis"), "run", FILE, "--url", server.url, "--checks", checks]
    argv += [
        "--header",
        f"Authorization: Bearer {token}",
        "--tls-verify",
        server.authority.path,
        "--seed",
        os.environ.get("FUZZ_SEED", "1"),
    ]
    argv += ["--max-examples", os.environ.get("FUZZ_EXAMPLES", "10"), "--request-timeout", "120", "--no-color"]
    argv += ["--phases", os.environ.get("FUZZ_PHASES", "fuzzing"), "--suppress-health-check", "all"]
    env = os.environ | {"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(tmp_path), "FUZZED": name}
    done = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout[-20_000:], done.stderr[-2000:])
    assert done.returncode == 0
    assert server.events("sandbox.stopped", sandbox=name)
