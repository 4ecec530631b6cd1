"""Makes the guest's disk: Debian, set up as a server, with this checkout. The host does all that is slow."""

import os
import re
import shutil
from pathlib import Path

from stockade.host.home import tool_cache
from stockade_supervisor.backends.docker.images.store import own_reference
from tests.guest import debian
from tests.guest.debian import CHECKOUT, run
from tests.guest.mock import API
from tests.support.certificates import Authority

_HERE = Path(__file__).parent
_MOCK_FILES = ("tests/guest/mock.py", *(f"tests/support/{name}.py" for name in ("origin", "ports", "resolver")))


def make(folder):
    """Write `disk`, `kernel`, `initrd` and ssh's `key` to the folder."""
    tree = folder / "tree"
    run("cp", "-al", debian.root(), tree)
    # The tree shares its files with the cache, and these are changed in place.
    shutil.rmtree(tree / "etc")
    run("cp", "-a", debian.root() / "etc", tree / "etc")

    debian.pip_install(tree, ["wheel", "--no-deps", CHECKOUT, "--wheel-dir"])
    given = tree / "srv"
    shutil.copytree(CHECKOUT / "packaging", given / "packaging")
    shutil.copytree(tool_cache() / "pulumi", tree / "root/.cache/stockade/pulumi", symlinks=True)
    run("docker", "save", "--output", tree / "images.tar", own_reference("gate"), own_reference("agent"))
    run("unshare", "--mount", "--net", "--pid", "--kill-child", "sh", _HERE / "load-images.sh", tree)
    for name in _MOCK_FILES:
        run("install", "-D", CHECKOUT / name, given / name)
    Authority(given / "tls").server_context(API)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    shutil.copy(folder / "key.pub", tree / "etc/ssh/authorized_keys")
    shutil.copy(_HERE / "configure.sh", given)
    run("chroot", tree, "sh", "/srv/configure.sh")
    _give_images(tree, "rootless")

    shutil.copy(tree / "vmlinuz", folder / "kernel")
    shutil.copy(tree / "initrd.img", folder / "initrd")
    run("/sbin/mkfs.ext4", "-q", "-d", tree, folder / "disk", "8G")
    shutil.rmtree(tree)


def _give_images(tree, user):
    """A rootless engine stores root's files as its user's, and those of others under that user's subordinate IDs."""
    own = (tree / "home" / user).stat().st_uid
    first = int(re.search(rf"^{user}:(\d+)", (tree / "etc/subuid").read_text(), re.MULTILINE)[1])
    (share := tree / "home" / user / ".local/share").mkdir(parents=True)
    run("cp", "-a", tree / "var/lib/docker", share)
    for name in run("find", share.parent, "-print0").split("\0")[:-1]:
        found = os.lstat(name)
        # A file with several names is met more than once.
        if found.st_uid < first and found.st_uid != own:
            os.lchown(name, *(first + each - 1 if each else own for each in (found.st_uid, found.st_gid)))
