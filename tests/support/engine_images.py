"""Stockade's images for a second engine. Copying an engine's folders takes a tenth of the time of `docker load`."""

import fcntl
import hashlib
import shutil
import subprocess

from stockade.host.home import tool_cache
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.site import docker, inspect

_WANTED = (*map(own_reference, ("agent", "gate")), "stockade/agent:latest", base.REFERENCE)


def fill(engine, driver):
    """Give an engine that has not started those of the images that the test's usual engine has."""
    images = {name: found["Id"] for name in _WANTED if (found := inspect(name, "image"))}
    if not images:
        return
    cache = tool_cache() / "engines" / f"images-{driver}"
    kept, data = cache / hashlib.sha256(repr(images).encode()).hexdigest()[:12], engine.folder / "data"
    cache.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{cache}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if kept.exists():
            _copy(kept, data, driver)
            return
        engine.start()
        with subprocess.Popen(["docker", "save", *images], stdout=subprocess.PIPE) as save:
            docker("--host", engine.url, "load", stdin=save.stdout)
        engine.stop()
        shutil.rmtree(cache, ignore_errors=True)
        _copy(data, cache / "part", driver)
        assert (cache / "part/image" / driver / "repositories.json").exists(), "the copy has no images"
        (cache / "part").rename(kept)


def _copy(source, target, driver):
    target.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", source / "image", source / driver, target], check=True)
