"""A QEMU guest that can reach nothing, and the logins through which tests use it."""

import json
import shlex
import subprocess

import psutil

from tests.guest import debian
from tests.support.site import eventually

PATIENCE = 600
"""Seconds. An emulated processor is some twenty times slower than the host's."""


class Machine:
    """It runs from the files that `disk.make` wrote to the folder."""

    def __init__(self, folder):
        self.folder = folder
        self._qemu = self.port = None

    def boot(self, *kernel_options):
        unpacked, folder = debian.emulator(), self.folder
        (folder / "console").write_text("")
        libraries = unpacked / "usr/lib/x86_64-linux-gnu"
        options = {
            # Not KVM: it is seldom there in a virtual machine, or does not work there.
            "-accel": "tcg,thread=multi",
            "-cpu": "Nehalem",
            "-smp": "2",
            "-m": "4G",
            "-L": unpacked / "usr/share/qemu",
            "-bios": unpacked / "usr/share/seabios/bios-256k.bin",
            "-kernel": folder / "kernel",
            "-initrd": folder / "initrd",
            "-append": " ".join(("root=/dev/vda rw console=ttyS0 mitigations=off no_timer_check", *kernel_options)),
            "-drive": f"file={folder}/disk,format=raw,if=virtio,cache=unsafe",
            "-netdev": "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:0-:22",
            "-device": "virtio-net-pci,netdev=net,romfile=",
            "-serial": f"file:{folder}/console",
            "-display": "none",
        }
        program = (
            libraries / "ld-linux-x86-64.so.2",
            "--library-path",
            libraries,
            unpacked / "usr/bin/qemu-system-x86_64",
        )
        flags = ("-nodefaults", "-no-user-config", "-no-reboot", *(word for pair in options.items() for word in pair))
        # The guest ends with this process, even if that is killed.
        self._qemu = psutil.Popen(["setpriv", "--pdeathsig", "KILL", *program, *flags], stdin=subprocess.DEVNULL)
        self.port = eventually(self._listeners, PATIENCE, "QEMU's port")[0].laddr.port
        eventually(self._answers, PATIENCE, "a login")
        Login(self).sh("systemctl is-system-running --wait || { systemctl --failed; journalctl -b -n 60; exit 1; }")

    def reboot(self, *kernel_options):
        """Where the firmware would take over, QEMU exits, so that the next boot can have other options."""
        Login(self).attempt("systemctl reboot")
        assert self._qemu.wait(PATIENCE) == 0
        self.boot(*kernel_options)

    def switch_off(self):
        if self._qemu and self._qemu.poll() is None:
            self._qemu.kill()
            self._qemu.wait()

    def _listeners(self):
        assert self._qemu.poll() is None, "QEMU has ended"
        return [each for each in self._qemu.net_connections("tcp") if each.status == psutil.CONN_LISTEN]

    def _answers(self):
        console = (self.folder / "console").read_text(errors="replace")
        assert self._qemu.poll() is None and "Kernel panic" not in console, console[-4000:]
        return "ssh.service" in console and Login(self).attempt("true").returncode == 0


class Login:
    """Each command is a session of logind's, with these variables. Root's share one, which saves seconds each."""

    def __init__(self, machine, user="root", **env):
        self.machine, self.user, self.env = machine, user, env

    def attempt(self, script, stdin="", **env):
        folder = self.machine.folder
        options = {
            "BatchMode": "yes",
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "ERROR",
            "ConnectTimeout": 120,
        }
        if self.user == "root":
            options |= {"ControlMaster": "auto", "ControlPath": "ssh", "ControlPersist": "yes"}
        settings = [f"-o{name}={value}" for name, value in options.items()]
        exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in (self.env | env).items())
        ssh = ["ssh", "-F", "none", "-i", "key", "-p", str(self.machine.port), *settings, f"{self.user}@127.0.0.1"]
        argv = [*ssh, f"set -e; {exports}{script}"]
        return subprocess.run(argv, cwd=folder, input=stdin, capture_output=True, text=True, timeout=PATIENCE)

    def sh(self, script, stdin="", **env):
        done = self.attempt(script, stdin, **env)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def json(self, script):
        return json.loads(self.sh(script))

    def until(self, condition):
        """Wait for a shell's condition, which is cheaper to ask again in the guest than over ssh."""
        self.sh(f"timeout {PATIENCE // 2} sh -c {shlex.quote(f'until {condition}; do sleep 1; done')}")
