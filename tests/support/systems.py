"""Start-up code that makes this Python lack what another system's lacks, as far as Linux can play that."""

from tests.support.startup import without

_LINUX_ONLY = (
    *("os.O_PATH", "os.O_TMPFILE", "os.splice", "os.pidfd_open", "os.memfd_create", "os.sched_getaffinity"),
    *("os.pipe2", "os.setresuid", "os.getxattr", "os.posix_fadvise", "os.fdatasync", "os.eventfd", "select.epoll"),
    *("socket.SO_PEERCRED", "socket.MSG_NOSIGNAL", "socket.SOCK_NONBLOCK", "socket.TCP_KEEPIDLE", "fcntl.F_NOTIFY"),
    *("fcntl.F_SETPIPE_SZ", "resource.prlimit", "signal.sigtimedwait", "socket.TCP_USER_TIMEOUT"),
)
_UNIX_ONLY = (
    *("os.O_DIRECTORY", "os.O_NOFOLLOW", "os.O_NONBLOCK", "os.O_CLOEXEC", "os.pread", "os.pwrite", "os.fwalk"),
    *("os.geteuid", "os.getuid", "os.getgid", "os.chown", "os.fchmod", "os.fork", "os.register_at_fork", "os.setsid"),
    *("os.killpg", "os.mkfifo", "os.uname", "select.poll", "socket.MSG_DONTWAIT"),
    *("signal.SIGHUP", "signal.SIGPIPE", "signal.SIGWINCH", "signal.SIGKILL", "signal.SIGUSR1", "signal.SIGQUIT"),
)
# Python's own modules have met the real platform by then. So has psutil, whose other builds are not here.
_SETTLED = """
import asyncio, concurrent.futures.thread, ctypes, logging, psutil, random, selectors, shutil, sys, sysconfig, tarfile
import tempfile, urllib.request, uuid
sysconfig.get_config_vars()
tempfile._O_TMPFILE_WORKS = False
selectors.DefaultSelector = selectors.SelectSelector
"""
_AS_WINDOWS = """
import functools, os, socket, subprocess

def refuse(*_, **__):
    raise NotImplementedError

def without_dir_fd(call):
    @functools.wraps(call)
    def checked(*arguments, **keywords):
        if any(key.endswith("dir_fd") and value is not None for key, value in keywords.items()):
            refuse()
        if keywords.get("follow_symlinks") is False and call.__name__ != "stat":
            refuse()
        return call(*arguments, **keywords)
    return checked

for name in ("open", "mkdir", "rmdir", "unlink", "rename", "replace", "link", "symlink", "readlink", "lstat", "stat",
             "access", "utime", "chmod"):
    setattr(os, name, without_dir_fd(getattr(os, name)))
os.supports_dir_fd.clear()
shutil._use_fd_functions = False
shutil._rmtree_impl = shutil._rmtree_unsafe
for name in ("add_reader", "add_writer", "add_signal_handler", "create_unix_connection"):
    setattr(asyncio.SelectorEventLoop, name, refuse)
subprocess.Popen.__init__ = refuse
# The event loop itself needs a pair of sockets.
socket.socketpair = functools.partial(socket.socketpair, socket.AF_UNIX)
del socket.AF_UNIX
sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty", "pwd", "grp", "resource"]))
"""

MACOS = f"{_SETTLED}sys.platform = 'darwin'\n{without(_LINUX_ONLY)}"
# `sys.platform` stays: libraries would look for the real system's modules.
WINDOWS = f"{_SETTLED}{without([*_LINUX_ONLY, *_UNIX_ONLY])}{_AS_WINDOWS}"
NO_SERVER_SIDE = """
sys.modules.update(dict.fromkeys(["pulumi", "pulumi_docker", "docker", "grpc", "stockade_infra"]))
sys.modules.update(dict.fromkeys(["stockade_supervisor.daemon", "stockade_supervisor.api", "stockade.client.launch"]))
"""
