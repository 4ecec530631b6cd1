"""Kubeconfigs as people have them."""

import json
import sys

import pytest
import yaml

from stockade.errors import InvalidInput, Unavailable
from stockade.host.home import Home
from stockade.spec.cluster import Kubernetes
from stockade_supervisor.backends.kubernetes.api.credentials import Credentials


def kubeconfig(current="one", **user):
    names = ("one", "two")
    return {
        "current-context": current,
        "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in names],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test:6443/"}} for name in names],
        "users": [{"name": "me", "user": user or {"token": "hush"}}],
    }


def credentials(folder, content, **settings):
    (folder / "kubeconfig").write_bytes(content if isinstance(content, bytes) else yaml.safe_dump(content).encode())
    return Credentials(Home(folder), Kubernetes(kubeconfig="kubeconfig", **settings))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_one_that_windows_has_saved(tmp_path, encoding):
    text = yaml.safe_dump(kubeconfig()).replace("\n", "\r\n")
    login = await credentials(tmp_path, text.encode(encoding)).login()
    assert (login.server, login.headers) == ("https://one.test:6443", {"Authorization": "Bearer hush"})


async def test_a_token_file_lies_beside_it_and_is_read_anew(tmp_path):
    found = credentials(tmp_path, kubeconfig(tokenFile="token"))
    for token in ("first", "second"):
        (tmp_path / "token").write_text(f"{token}\n")
        assert (await found.login()).headers == {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("version", ["v1beta1", "v1"])
async def test_a_credential_plugin(tmp_path, version):
    told = json.dumps({"status": {"token": "minted"}})
    plugin = {"command": sys.executable, "args": ["-c", f"print({told!r})"]}
    plugin["apiVersion"] = f"client.authentication.k8s.io/{version}"
    assert (await credentials(tmp_path, kubeconfig(exec=plugin)).login()).headers == {"Authorization": "Bearer minted"}


async def test_the_context_can_be_chosen_and_does_not_follow_kubectl(tmp_path):
    assert credentials(tmp_path, kubeconfig(), context="two").server == "https://two.test:6443"
    found = credentials(tmp_path, kubeconfig())
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig("two")))
    assert (await found.login()).server == "https://one.test:6443"


async def test_a_login_is_never_sent_to_the_server_of_another(tmp_path):
    found = credentials(tmp_path, kubeconfig())
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig()).replace("one.test", "other.test"))
    with pytest.raises(Unavailable, match=r"now names https://other\.test"):
        await found.login()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"users:\n- token: hush: x\n", r"kubeconfig:2: This is not valid YAML"),
        (b"", "it is empty"),
        (b"kind: Config\n", "it lacks 'clusters'"),
        (kubeconfig("three"), "Context 'three' not found"),
    ],
)
def test_a_broken_one_is_named_and_not_quoted(tmp_path, content, words):
    with pytest.raises(InvalidInput, match=words) as raised:
        credentials(tmp_path, content)
    assert "hush" not in str(raised.value) and "kubernetes.kubeconfig" in str(raised.value)
