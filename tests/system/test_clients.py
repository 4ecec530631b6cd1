"""Ordinary clients in a real sandbox, with no set-up of their own: curl, Java, git, and a visitor from the host."""

import http.client
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.boxes import declared, on_demand
from tests.support.certificates import Authority
from tests.support.lab import lab as make_lab
from tests.support.needs import need
from tests.support.origin import Origin, Reply
from tests.support.ports import unused_port
from tests.support.site import eventually

pytestmark = pytest.mark.docker

KEY = "made-up-key-0123456789"
PROFILES = ["strict", "root"]
SERVER = ["sh", "-c", "cd /tmp && echo own >hello && exec python3 -m http.server 8000"]
GIT = "git -c user.name=a -c user.email=a@origin.test -c commit.gpgsign=false"
FETCH = """
import java.net.URI;
import java.net.http.*;

public class Fetch {
    public static void main(String[] urls) throws Exception {
        var client = HttpClient.newHttpClient();
        for (var url : urls) {
            var request = HttpRequest.newBuilder(URI.create(url)).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body().strip());
            System.out.println(new String(URI.create(url).toURL().openStream().readAllBytes()).strip());
        }
    }
}
"""


def _serve(folder):
    """Files, of which those under /v1 need the key. The repository has moved, as after a rename."""

    def respond(request):
        path = request.target.partition("?")[0]
        if path.startswith("/v1/") and request.values("authorization") != [f"Bearer {KEY}"]:
            return Reply(b"", 403)
        if path.startswith("/v1/old.git/"):
            return Reply(b"", 301, [("Location", request.target.replace("old.git", "project.git"))])
        if path == "/v1/download":
            return Reply(b"", 302, [("Location", "/hello")])
        file = folder / path.lstrip("/")
        return Reply(file.read_bytes()) if file.is_file() else Reply(b"", 404)

    return respond


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    files, authority = tmp_path_factory.mktemp("files"), Authority(tmp_path_factory.mktemp("trust"))
    (files / "v1").mkdir()
    (files / "hello").write_text("public")
    (files / "v1/hello").write_text("keyed")

    def commit(message):
        script = f"git init -q --bare v1/project.git && git init -q work && {GIT} -C work commit -q --allow-empty"
        script += (
            f" -m {message} && git -C work push -q ../v1/project.git HEAD && git -C v1/project.git update-server-info"
        )
        subprocess.run(script, shell=True, cwd=files, check=True)

    tls = authority.server_context("origin.test")
    with (
        make_lab() as lab,
        Origin(lab.address, 443, tls, _serve(files)) as origin,
        Origin(lab.address, 80, None, _serve(files)),
    ):
        route = {"header": "Authorization: Bearer {secret}", "secret_env": "FORGE_KEY", "url_env": "FORGE_URL"}
        spec = {
            "egress": lab.egress(("origin.test", 443), ("origin.test", 80)) | {"extra_ca": str(authority.path)},
            "credentials": [{"upstream": "https://origin.test/v1", **route}],
            "secrets": {"FORGE_KEY": KEY},
            "grace": 0,
        }
        yield SimpleNamespace(spec=spec, origin=origin, authority=authority, commit=commit)


@pytest.fixture(scope="module")
def tools(world, tmp_path_factory):
    """A folder to mount. It gets a Java runtime only when a test asks for one."""
    folder = tmp_path_factory.mktemp("tools")
    folder.chmod(0o755)
    shutil.copyfile(world.authority.path, folder / "ca.pem")
    return folder


@pytest.fixture(scope="module")
def java(tools):
    """The command that runs Fetch, on the few modules of the host's JDK that it needs."""
    need(shutil.which("javac"), "a JDK")
    programs = Path(shutil.which("javac")).resolve().parent
    (tools / "Fetch.java").write_text(FETCH)
    for program, arguments in {
        "javac": "Fetch.java",
        "jlink": "--add-modules java.net.http,jdk.crypto.ec --output jre",
        "keytool": "-importcert -noprompt -file ca.pem -keystore trust.jks -storetype JKS -storepass made-up",
    }.items():
        subprocess.run([programs / program, *arguments.split()], cwd=tools, check=True, umask=0o022)
    return "/opt/tools/jre/bin/java -cp /opt/tools Fetch"


@pytest.fixture(scope="module", params=PROFILES)
def box(request, shared, world, tools):
    env = {
        "JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=/opt/tools/trust.jks",
        "CURL_CA_BUNDLE": "/opt/tools/ca.pem",
    }
    mounts = [f"{tools}:/opt/tools"]
    box = on_demand(shared, profile=request.param, command=SERVER, env=env, mounts=mounts, **world.spec)
    eventually(lambda: box.sh("curl -s --noproxy '*' http://127.0.0.1:8000/hello || true") == "own")
    yield box
    box.remove()


def test_curl_and_python_reach_the_sandboxs_own_server(box):
    hosts = ["0.0.0.0", "localhost", "127.0.0.1", "$(hostname)", "$(hostname -I | tr -d ' ')"]
    urls = " ".join(f"http://{host}:8000/hello" for host in hosts)
    script = "import sys, urllib.request as u; print(*(u.urlopen(url).status for url in sys.argv[1:]))"
    assert box.sh(f"curl -fsS {urls} && python -c '{script}' {urls}").split() == ["own"] * 5 + ["200"] * 5


def test_both_of_javas_clients_reach_allowed_hosts_routes_and_the_own_server(box, java):
    answers = {
        "https://origin.test/hello": "public",
        "http://origin.test/hello": "public",
        "$FORGE_URL/hello": "keyed",
        "http://localhost:8000/hello": "own",
        "http://0.0.0.0:8000/hello": "own",
    }
    assert box.sh(f"{java} {' '.join(answers)}").split() == [word for word in answers.values() for _ in range(2)]
    assert "403" in box.sh(f"! {java} https://other.test/ 2>&1")
    box.until("egress.denied", host="other.test", reason="not_allowed")


@pytest.mark.parametrize("options", ["", "--proxytunnel"])
def test_a_route_serves_a_client_that_ignores_no_proxy(box, options):
    assert box.sh(f"no_proxy= NO_PROXY= curl -fsS {options} $FORGE_URL/hello") == "keyed"


def test_a_redirect_out_of_the_base_path_is_followed_without_the_key(box, world):
    assert box.sh("curl -fsSL $FORGE_URL/download") == "public"
    seen = [(request.target, request.values("authorization")) for request in world.origin.requests[-2:]]
    assert seen == [("/v1/download", [f"Bearer {KEY}"]), ("/hello", [])]


def test_a_git_remote_on_a_route_outlives_the_sandboxs_subnet(site, world):
    world.commit("first")
    box = declared(site, **world.spec)
    box.sh("git clone -q $FORGE_URL/old.git /data/project")
    before = box.sh("echo $http_proxy")
    box.remove()
    world.commit("second")
    site.configure(subnets="10.214.0.0/16")
    box = declared(site, box.name, profile="root", **world.spec)
    assert box.sh("echo $http_proxy") != before
    assert box.sh("cd /data/project && git pull -q && git log -1 --format=%s") == "second"


def test_a_visitor_and_the_journal_learn_that_a_server_listens_on_loopback(shared):
    def visit():
        with suppress(ConnectionError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as link:
            link.request("GET", "/")
            reply = link.getresponse()
            return reply.status, reply.read().decode()

    port = unused_port()
    box = on_demand(shared, command=[*SERVER[:2], f"{SERVER[2]} --bind 127.0.0.1"], ports=[f"{port}:8000"], grace=0)
    eventually(lambda: box.sh("curl -s http://127.0.0.1:8000/hello || true") == "own")
    status, text = eventually(visit)
    assert status == 502 and "listen on 0.0.0.0:8000" in text
    assert {visit() for _ in range(20)} == {(status, text)}
    events = box.until("port.unreachable", port=8000, cause="not_listening")
    assert events[0]["reason"] in text
    assert "listen on 0.0.0.0:8000" in shared.cli("events", "--type", "port", check=True).stdout
    assert box.events("egress") == []
    box.remove()
