"""The shell script of a shim, and the lines that tell it what to run.

A shim answers an empty line with an empty line, and the word `python` likewise, after starting Python once so that
its files are cached. Then it reads a token, a line that is empty unless the command gets stdin, a line that prepares,
and a line that runs. The command's process prints an empty line first, which shows that it has begun.
Afterwards the shim prints a trailer on both streams: the token, the exit code, the kernel's count of memory kills
before and after, and whether a signal ended the command. So the result need not wait for Docker to tear anything down.
A command could print that trailer itself if it found the token; it would gain nothing, as it chooses its exit code.
"""

import math
import shlex
from collections.abc import Mapping, Sequence

LONGEST_LINE = 32 << 10
"""The shell reads a byte at a time. A longer command is passed as its arguments, when it is started."""
_ORPHAN_GRACE_SECONDS = 30

# Each @ becomes a prefix, so that no name is one of the command's variables.
_SCRIPT = r"""
unset @script
trap : HUP INT QUIT TERM USR1 USR2 ALRM PIPE
# The shell remarks on a child that a signal has ended. Its stderr becomes a pipe, from which it reads that back.
exec 3>&2 2>/dev/null 4<<END
END
command exec 2>/proc/self/fd/4
@nl='
'
@count() {
  @kills=0
  for @file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r $@file ] && while read -r @key @value; do [ "$@key" = oom_kill ] && @kills=$@value; done <$@file
  done 2>/dev/null
}
@shared() {
  for @file in /proc/[0-9]*/fd/[12]; do
    case $@file in /proc/$$/*) continue; esac
    if [ $@file -ef /proc/$$/fd/1 ] || [ $@file -ef /proc/$$/fd/3 ]; then return 0; fi
  done
  return 1
}
# A first look into the folders of PATH can be slow, as on fuse-overlayfs, so it is made while nobody waits.
command -v @nothing >/dev/null
while read -r @token || exit 0; do
  case $@token in "") ;; python) python3 -I -c "" </dev/null >/dev/null 2>&1 ;; *) break ;; esac
  echo
done
read -r @fed && IFS= read -r @prepare && IFS= read -r @run || exit 0
@kills=0; [ $$ = 1 ] || @count; @before=$@kills; @code=-1
if eval "$@prepare"; then (echo; exec 2>&3 3>&- 4<&- 5<&-; eval "$@run"); @code=$?; fi
echo >&2; exec 2>/dev/null; read -r @remark <&4
[ $$ = 1 ] && kill -9 -1
@count
printf '\001%s %d %d %d %d\n' $@token $@code $@before $@kills ${#@remark}
printf '\001%s 0\n' $@token >&3
# Soon after an exit, Docker drops what a slow reader has left in the pipes. So wait for the supervisor to hang up; or,
# where stdin was the command's and cannot show that, push the trailers out of the pipes.
if [ "$@fed" ]; then printf %262144s ''; printf %262144s '' >&3; else read -r @token; fi
# Docker closes the pipes when the shim ends, and a job left in the background would then die of its next write.
while [ $$ != 1 ] && @shared; do (exec sleep 2 >/dev/null) || exit 0; done
""".replace("@", "_stockade_")

# In a variable, so that `ps` shows one short line.
ENV = {"_stockade_script": _SCRIPT}
ARGV = ("/bin/sh", "-c", 'eval "$_stockade_script"', "sh")


def fits_line(argv: Sequence[str], env: Mapping[str, str]) -> bool:
    return sum(map(len, (*argv, *env, *env.values()))) + 4 * len(argv) <= LONGEST_LINE


def quoted(word: str) -> str:
    """On one line, whatever it holds."""
    return shlex.quote(word).replace("\n", "'\"$_stockade_nl\"'")


def lines(token: str, prepare: str, run: str, *, stdin: bool) -> str:
    """All that a shim reads before it runs."""
    return f"{token}\n{'1' if stdin else ''}\n{prepare}\n{run}\n"


def run_line(argv: Sequence[str] | None, env: Mapping[str, str], *, stdin: bool) -> str:
    """With no argv, the command is the shim's own arguments."""
    steps = [f"export {name}={quoted(value)}" for name, value in env.items()]
    words = " ".join(map(quoted, argv)) if argv else '"$@"'
    return " && ".join([*steps, f"exec {words}{'' if stdin else ' </dev/null'}"])


def enter_line(mark: int, cwd: str | None) -> str:
    """Prepares an exec. The shim bears the mark too, so that one that its command has stopped is killed with it."""
    return f"ulimit -m {mark}" + (f" && CDPATH= cd -- {quoted(cwd)} >/dev/null" if cwd else "")


def orphan_guard_line(timeout: float, *, stdin: bool) -> str:
    """Prepares a run to end without its supervisor: when the connection closes, or, if that is the command's
    stdin, soon after the timeout. The command can kill this guard; the next supervisor removes the container."""
    wait = f"sleep {math.ceil(timeout) + _ORPHAN_GRACE_SECONDS}" if stdin else "! read -r _ <&5"
    return f"exec 5<&0; (trap '' HUP TERM USR1 USR2; {wait} && kill -9 -1) >/dev/null 2>&1 &"


def marked(mark: int, argv: Sequence[str], *, held: bool = False) -> tuple[str, ...]:
    """The command under a shell that marks it, and that reports a missing program as 127.

    One that is held starts after an end-of-file key, which a terminal does not echo.
    """
    hold = "read -r _; " if held else ""
    return ("/bin/sh", "-c", f'ulimit -m {mark} || exit; {hold}exec "$@"', "sh", *argv)
