"""The shell scripts of the transfers. Paths reach them only as arguments, absolute or from ~, so never options.

They run as the agent, so they can do nothing that it could not. They suit GNU's tools and BusyBox's.
"""

from typing import NamedTuple

READY = b"\x06"
"""Printed once the tools are found. Until then no input is sent, so a helper container can still take over."""

FORBIDDEN = "Permission denied by its mode, unless the call names the user root"
"""A file that nobody may read, or nobody may write, gives the same answer under both profiles."""

_OPENING = r"""
PATH=/usr/bin:/bin:$PATH; export LC_ALL=C; unset TAR_OPTIONS CDPATH
for tool in TOOLS; do command -v $tool >/dev/null || exit 127; done
printf '\006'
fail() { echo ": $1" >&2; exit 2; }
case $1 in "~"|"~/"*) p=${HOME:-/}${1#?};; *) p=$1;; esac
heed() { [ -z "$2" ] || [ ! -f "$p" ] || case $(stat -L -c %A "$p") in *$1*) ;; *) fail 'FORBIDDEN';; esac; }
""".replace("FORBIDDEN", FORBIDDEN)
# A pipe would wait for ever, and a device need never end.
_REGULAR = r"""
[ ! -d "$p" ] || fail 'Is a directory'
[ -f "$p" ] || [ ! -e "$p" ] || fail 'Not a regular file'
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

# PATH. One letter says what follows: a folder's archive, a file or an executable file.
_PACK = rf"""
if [ -d "$p" ]; then stat "$p/." >/dev/null && printf d && exec tar -cf - -C "$p" .; exit; fi
{_REGULAR}
head -c 1 "$p" >/dev/null || exit
if [ -x "$p" ]; then printf x; else printf f; fi
exec cat "$p"
"""

# PATH DRAFT NAME SIZE MODE HEED. Input also ends when the supervisor dies, so only the size shows that it is whole.
_WRITE = rf"""
if [ -n "$3" ]; then case $p in */) p=$p$3;; *) [ ! -d "$p" ] || p=$p/$3;; esac; fi
case $p in */|*/.|*/..) fail 'Is a directory';; esac
{_REGULAR}
if [ -L "$p" ]; then p=$(readlink -f "$p" && echo .) || fail 'No such file or directory'; p=${{p%??}}; fi
mode=$5
heed w "$6"
if [ -e "$p" ]; then [ -w "$p" ] || fail 'Permission denied'; [ -n "$mode" ] || mode=$(stat -c %a "$p"); fi
{_PARENT}
trap '[ ! -e "$draft" ] || rm -f "$draft"' EXIT
cat >"$draft" || exit
[ "$(stat -c %s "$draft")" = $4 ] || fail 'The upload was cut off'
[ ! -e "$p" ] || [ -O "$p" ] || chown "$(stat -c %u:%g "$p")" "$draft" 2>/dev/null
[ -z "$mode" ] || chmod $mode "$draft" || exit
# A file that is a mount, like /etc/hosts, cannot be replaced.
mv -f "$draft" "$p" 2>/dev/null || cat "$draft" >"$p"
"""

# PATH DRAFT NAME. The archive holds `payload` and then `end`.
_UNPACK = rf"""
if [ -n "$3" ]; then case $p in */) p=$p$3;; *) [ ! -d "$p" ] || p=$p/$3;; esac; fi
while [ "$p" != / ] && [ "$p" != "${{p%/}}" ]; do p=${{p%/}}; done
if [ -d "$p" ]; then draft=$p/$2; elif [ -e "$p" ]; then fail 'Not a directory'; else {_PARENT} fi
mkdir "$draft" || exit
trap 'rm -rf "$draft"' EXIT
tar -xof - -C "$draft" || exit
[ -e "$draft/end" ] || fail 'The upload was cut off'
merge() {{
  if [ ! -d "$2" ]; then mv -f "$1" "$2" || exit
  elif [ -d "$1" ] && [ ! -L "$1" ]; then
    for each in "$1"/* "$1"/.[!.]* "$1"/..?*; do
      if [ -e "$each" ] || [ -L "$each" ]; then merge "$each" "$2/${{each##*/}}"; fi
    done
  elif [ -L "$2" ]; then rm "$2" && mv "$1" "$2" || exit
  else fail "$2: Is a directory"; fi
}}
merge "$draft/payload" "$p"
"""


class Script(NamedTuple):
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
    # Merging into a folder with many files takes long, and is silent.
    "unpack": Script(_script("mkdir mv rm tar", _UNPACK), writes=True, patience=900),
}
