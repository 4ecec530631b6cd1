"""Holds what a native run says of itself to what a run under Docker says."""

from pathlib import Path

PROBE = Path(__file__).with_name("inside.py").read_text()
_RESTRICTIONS = {"ro", "nosuid", "nodev", "noexec"}


def assert_alike(docker, native):
    for key, theirs in docker["same"].items():
        assert native["same"][key] == theirs, (key, native["same"][key], theirs)
    assert len(docker["same"]["limits"]) >= 4 and len(docker["same"]["devices"]) >= 7

    assert len(docker["masked"]) >= 3
    assert set(native["masked"]) >= set(docker["masked"])

    # Natively, Stockade's files for /etc are part of the read-only root, and each device is a mount.
    theirs = {
        path: mount for path, mount in docker["mounts"].items() if not path.startswith(("/etc/", "/sys/fs/cgroup/"))
    }
    extra = native["mounts"].keys() - docker["mounts"].keys() - {*native["masked"], *native["same"]["devices"]}
    assert not {path for path in extra if not path.startswith("/sys/fs/cgroup/")}
    for path, mount in theirs.items():
        ours = native["mounts"][path]
        assert set(ours["flags"]) >= set(mount["flags"]) & _RESTRICTIONS, path
        if path in docker["same"]["writable"]:
            assert (ours["kind"], ours["size"]) == (mount["kind"], mount["size"]), path
            assert ("noexec" in ours["flags"]) == ("noexec" in mount["flags"]), path
    assert all("ro" in mount["flags"] for path, mount in native["mounts"].items() if path.startswith("/sys"))

    assert len(docker["refused"]) > 60
    assert not (wider := docker["refused"].keys() - native["refused"].keys()), wider
    # A call that seems to be missing lets a C library go back to an older one.
    assert native["refused"]["435(0)"] == native["refused"]["599(0)"] == "ENOSYS"
