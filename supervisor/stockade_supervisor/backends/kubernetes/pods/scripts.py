"""The shell scripts that BusyBox runs in an agent's container. Pure.

The variables and the program reach a pod in these, over its link, so the cluster stores neither.
"""

import shlex
from collections.abc import Mapping, Sequence

from stockade.plan import Container, profile
from stockade_egress.pod.layout import BUSYBOX, POD_DIR
from stockade_supervisor.backends.shim import script

ENVIRONMENT, SHIM, OWN_SHIM, PROGRAM = "environment.sh", "shim.sh", "own-shim.sh", "program.sh"
VOLUMES = "/run/stockade/volumes"

# BusyBox's shell would take its own `sh`, `wget` or `sleep` for the image's, unless it is given a path.
_LAUNCH = (
    r"""
@launch() {
  case $1 in */*) exec "$@"; esac
  @rest=$PATH:
  while [ "$@rest" ]; do
    @file=${@rest%%:*}; @file=${@file:-.}/$1; @rest=${@rest#*:}
    if [ -f "$@file" ] && [ -x "$@file" ]; then @name=$1; shift; exec -a "$@name" "$@file" "$@"; fi
  done
  echo "$1: not found" >&2
  exit 127
}
""".replace('"$@"', "\0")
    .replace("@", "_stockade_")
    .replace("\0", '"$@"')
)
_FROM_KUBELET = (
    *("KUBERNETES_PORT", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_SERVICE_PORT_HTTPS"),
    *(f"KUBERNETES_PORT_443_TCP{end}" for end in ("", "_ADDR", "_PORT", "_PROTO")),
)
_ENTER = f". {POD_DIR}/{ENVIRONMENT}\n"

# Arguments: the kept folders' names, then pairs of a folder of the image and its new place.
PREPARE = f"""
umask 022
keep=" $1 "; shift
for old in {VOLUMES}/claim/folder.*; do
  case $keep in *" ${{old##*/}} "*) ;; *) chmod -R u+rwX "$old" 2>/dev/null; rm -rf "$old" ;; esac
done
while [ $# != 0 ]; do
  if [ ! -d "$2" ]; then
    rm -rf "$2.new"; mkdir "$2.new" || exit
    if [ "$1" ] && [ -e "$1" ]; then
      cp -a "$1/." "$2.new/" 2>&1 | grep -v "can't preserve" | sed -n '1s/^cp: //p' >>/dev/termination-log
    fi
    chmod u+rwx,g-ws "$2.new" && mv "$2.new" "$2" || exit
  fi
  shift 2
done
"""


def environment(agent: Container) -> str:
    """What every process beside the agent starts with."""
    folder = shlex.quote(agent.workdir)
    lines = [f"unset {' '.join(_FROM_KUBELET)}", f"ulimit -n {profile.OPEN_FILES} 2>/dev/null", _LAUNCH]
    lines += [f"cd {folder} 2>/dev/null || {{ mkdir -p {folder} && cd {folder}; }} 2>/dev/null", "unset OLDPWD SHLVL"]
    return "\n".join([*lines, *_exports(agent.env), ""])


def shim(*, of_image: bool) -> str:
    """Under the image's shell, where it has one and that is wanted."""
    arguments = shlex.join(script.ARGV[1:])
    lines = ["exec 7>&- 8>&-", _ENTER if of_image else "", *_exports(script.ENV)]
    lines += [f"[ ! -x {script.ARGV[0]} ] || exec {script.ARGV[0]} {arguments}"] if of_image else []
    return "\n".join([*lines, f"exec {BUSYBOX} sh {arguments}", ""])


def program(agent: Container) -> str:
    """As the steward's `begin` wants it. The program writes to the container's log."""
    stdin = "" if agent.open_stdin else "</dev/null"
    argv = shlex.join((*agent.entrypoint, *agent.command))
    tell = "read -r _stockade_pid _stockade_rest </proc/self/stat; echo $_stockade_pid"
    return f"echo\n({tell}; exec >&7 2>&8 5>&- 7>&- 8>&- {stdin}\n{_ENTER}_stockade_launch {argv})\necho $?\n"


def terminal(argv: Sequence[str], env: Mapping[str, str], cwd: str | None, mark: int, size: tuple[int, int]) -> str:
    lines = [f"ulimit -m {mark} || exit", f"stty rows {size[0]} cols {size[1]}", _ENTER, *_exports(env)]
    lines += [f"CDPATH= cd -- {shlex.quote(cwd)} >/dev/null || exit"] if cwd else []
    return "\n".join([*lines, f"_stockade_launch {shlex.join(argv)}", ""])


def _exports(env: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in env.items()]
