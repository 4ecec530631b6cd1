"""What a run of `true` is compared with. Each function returns one call of its peer."""

import subprocess

from stockade.plan import Image, profile
from stockade.plan.run import Workplace, plan_run
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.site import docker

DOCKER_RUN = "docker run --rm"


def docker_run(*more):
    """With the hardening of a run's plan, less the mounted files that name its user and host."""
    spec = RunSpec(argv=["true"], workspace="/" if more else None)
    planned = plan_run(spec, "", Image("", ""), Workplace(), lambda _: "").container
    flags = [
        *("--read-only", "--network=none", "--log-driver=none", f"--user={planned.user}"),
        *(f"--memory={planned.memory}", f"--memory-swap={planned.memory}"),
        *(f"--cpus={planned.cpus}", f"--pids-limit={planned.pids}", f"--workdir={planned.workdir}"),
        *(f"--ipc={profile.IPC_MODE}", f"--cgroupns={profile.CGROUPNS_MODE}"),
        *(f"--cap-drop={name}" for name in profile.CAP_DROP),
        *(f"--security-opt={option}" for option in profile.SECURITY_OPTIONS),
        *(f"--sysctl={name}={value}" for name, value in profile.SYSCTLS.items()),
        *(f"--tmpfs={folder}:{options}" for folder, options in planned.tmpfs.items()),
    ]
    image = own_reference("agent")
    return lambda: docker("run", "--rm", *flags, *more, image, "true")


def bare_bubblewrap(files):
    """Namespaces around an unpacked image, and nothing else: no limits, seccomp filter, policy or journal."""
    argv = ["bwrap", "--unshare-all", "--ro-bind", files, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return lambda: subprocess.run([*argv, "true"], check=True, capture_output=True)


def sandlock():
    """Landlock and seccomp around the host's own files, as in its quick start."""
    from sandlock import Sandbox

    def run():
        readable = ["/usr", "/lib", "/lib64", "/bin", "/etc", "/proc", "/dev"]
        result = Sandbox(fs_readable=readable, fs_writable=["/tmp"]).run(["true"], timeout=10)
        assert result.success, result

    return run
