"""The shell scripts of the transfers. Paths reach them only as arguments, absolute or from ~, so never options.

They run as the agent, so they can do nothing that it could not. They suit GNU's tools and BusyBox's.
"""

from typing import NamedTuple

READY = b"\x06"
"""Printed once the tools are found. Until then no input is sent, so a helper container can still take over."""

TIDIED = b"\x04"
"""Printed by a script that writes, once its draft is gone."""

FORBIDDEN = "Permission denied by its mode, unless the call names the user root"
"""A file that nobody may read, or nobody may write, gives the same answer under both profiles."""

_OPENING = r"""
PATH=/usr/bin:/bin:$PATH; export LC_ALL=C; unset TAR_OPTIONS CDPATH
for tool in TOOLS; do command -v $tool >/dev/null || exit 127; done
printf '\006'
at=
fail() { [ -z "$at" ] || printf '\000%s\000' "$at" >&2; echo ": $1" >&2; exit 2; }
case $1 in "~"|"~/"*) p=${HOME:-/}${1#?};; *) p=$1;; esac
heed() { [ -z "$2" ] || [ ! -f "$p" ] || case $(stat -L -c %A "$p") in *$1*) ;; *) fail 'FORBIDDEN';; esac; }
""".replace("FORBIDDEN", FORBIDDEN)
# A pipe would wait for ever, and a device need never end.
_REGULAR = r"""
[ ! -d "$p" ] || fail 'Is a directory'
[ -f "$p" ] || [ ! -e "$p" ] || fail 'Not a regular file'
"""
# `at` is the path that a failure names, where that is not the caller's own.
_UPLOAD = r"""
draft=
trap '[ ! -e "$draft" ] || rm -rf "$draft"; [ -e "$draft" ] || printf "\004"' EXIT
trap 'exit 2' HUP INT TERM PIPE
if [ -n "$3" ]; then case $p in */) p=$p$3 at=$p;; *) [ ! -d "$p" ] || p=$p/$3 at=$p;; esac; fi
"""
_PARENT = r"""
parent=${p%/*}/.
[ -d "$parent" ] || mkdir -p "$parent" || exit
draft=$parent/$2
"""

# PATH OFFSET+1 LENGTH HEED
_READ = rf"""{_REGULAR}
heed r "$4"
[ $2 = 1 ] && exec head -c $3 "$p"
head -c 1 "$p" >/dev/null && tail -c +$2 "$p" 2>/dev/null | head -c $3
"""

# PATH. A file that vanishes meanwhile is no fault.
_LIST = r"""
stat "$p/." >/dev/null && cd "$p" || exit
[ -r . ] || fail 'Permission denied'
find . -mindepth 1 -maxdepth 1 -exec stat -c '%f %s %Y %n/' {} + 2>/dev/null || [ $? = 1 ]
"""

# PATH WITH_MODE. One letter says what follows: a folder's archive, a file, an executable file, or a mode and a file.
_PACK = rf"""
if [ -d "$p" ]; then stat "$p/." >/dev/null && printf d && exec tar -cf - -C "$p" .; exit; fi
{_REGULAR}
head -c 1 "$p" >/dev/null || exit
if [ -n "$2" ]; then mode=$(stat -L -c %a "$p") && printf m%04o 0$mode || exit
elif [ -x "$p" ]; then printf x; else printf f; fi
exec cat "$p"
"""

# PATH DRAFT NAME SIZE MODE HEED. Input also ends when the supervisor dies, so only the size shows that it is whole.
_WRITE = rf"""{_UPLOAD}
case $p in */|*/.|*/..) fail 'Is a directory';; esac
{_REGULAR}
if [ -L "$p" ]; then p=$(readlink -f "$p" && echo .) || fail 'No such file or directory'; p=${{p%??}}; fi
mode=$5
heed w "$6"
if [ -e "$p" ]; then [ -w "$p" ] || fail 'Permission denied'; [ -n "$mode" ] || mode=$(stat -c %a "$p"); fi
{_PARENT}
cat >"$draft" || exit
[ "$(stat -c %s "$draft")" = $4 ] || fail 'The upload was cut off'
[ ! -e "$p" ] || [ -O "$p" ] || chown "$(stat -c %u:%g "$p")" "$draft" 2>/dev/null
[ -z "$mode" ] || chmod $mode "$draft" || exit
# A file that is a mount, like /etc/hosts, cannot be replaced.
mv -f "$draft" "$p" 2>/dev/null || cat "$draft" >"$p"
"""

# `walk JOB FROM TO` calls JOB for each entry of a folder. It and `check` start no process, which is what takes time.
_MERGE = r"""
walk() {
  for each in "$2"/* "$2"/.[!.]* "$2"/..?*; do
    if [ -e "$each" ] || [ -L "$each" ]; then $1 "$each" "$3/${each##*/}"; fi
  done
}
is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }
check() {
  at=$2
  if is_folder "$1"; then
    if [ -d "$2" ]; then walk check "$1" "$2"; return; fi
    if [ -e "$2" ] || [ -L "$2" ]; then fail 'Not a directory'; fi
  elif is_folder "$2"; then fail 'Is a directory'; fi
  [ -w "${2%/*}/." ] && return
  why=$(mkdir "${2%/*}/${draft##*/}" 2>&1) || fail "${why##*: }"
  rm -r "${2%/*}/${draft##*/}"
}
# One process links all files into place. What it cannot reach, behind a link or a mount, is moved one by one.
merge() {
  (umask 0; exec cp -RPlf "$1/." "$2/") 2>/dev/null || walk move "$1" "$2"
}
move() {
  at=$2
  if is_folder "$1" && [ -d "$2" ]; then
    if [ -L "$2" ]; then merge "$1" "$2"; else walk move "$1" "$2"; fi
  elif [ -L "$1" ] || [ -L "$2" ] || [ ! "$1" -ef "$2" ]; then
    why=$({ [ ! -L "$2" ] || rm "$2"; } 2>&1 && mv -f "$1" "$2" 2>&1) || fail "${why##*: }"
  fi
}
"""

# PATH DRAFT NAME. The archive holds `payload` and then `end`. Nothing changes unless all of it has a place.
_UNPACK = rf"""{_UPLOAD}{_MERGE}
while [ "$p" != / ] && [ "$p" != "${{p%/}}" ]; do p=${{p%/}}; done
if [ -d "$p" ]; then draft=$p/$2; elif [ -e "$p" ] || [ -L "$p" ]; then fail 'Not a directory'; else {_PARENT} fi
mkdir "$draft" || exit
tar -xof - -C "$draft" || exit
[ -e "$draft/end" ] || fail 'The upload was cut off'
if [ -d "$p" ]; then walk check "$draft/payload" "${{p%/}}"; merge "$draft/payload" "${{p%/}}"
else mv "$draft/payload" "$p"; fi
"""

# PATH DRAFT NAME, as an upload had them. Its draft is in or beside its place, or beside what a link there leads to.
_TIDY = r"""
while [ "$p" != "${p%/}" ]; do p=${p%/}; done
for place in "$p" "$p/$3"; do
  real=$(readlink -f "$place" 2>/dev/null) || real=$place
  rm -rf "$place/$2" "${place%/*}/$2" "${real%/*}/$2" 2>/dev/null
done
printf '\004'
"""


class Script(NamedTuple):
    """A shell script that moves or lists files."""

    text: str
    writes: bool = False
    patience: float = 60
    """Seconds for which it may neither read nor print, before it counts as stuck."""


def _script(tools: str, body: str) -> str:
    return _OPENING.replace("TOOLS", tools) + body


SCRIPTS = {
    "read": Script(_script("head stat tail", _READ)),
    "list": Script(_script("find stat", _LIST)),
    "pack": Script(_script("cat head stat tar", _PACK)),
    "write": Script(_script("cat chmod mkdir mv readlink rm stat", _WRITE), writes=True),
    # Merging into another file system takes long, and is silent.
    "unpack": Script(_script("mkdir mv rm tar", _UNPACK), writes=True, patience=900),
}
TIDY = Script(_script("readlink rm", _TIDY), writes=True, patience=900)
