"""Recognises the plainly destructive: removing the system or a home, and ruining a device."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from ..paths import resolve
from ..placeholders import NAME, STAR, UNKNOWN, is_arbitrary, is_known
from ..trace import Command
from .catalogue import BuiltIn

_SYSTEM = [
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/opt",
    "/proc",
    "/sbin",
    "/sys",
    "/usr",
    "/usr/bin",
    "/usr/lib",
    "/var",
]
_HOME = re.compile(r"/root|/home(?:/[^/]+)?")
_EVERYTHING = re.compile(rf"\.?[{NAME}{STAR}]*+(?<={STAR})")
_DEVICE = re.compile(
    r"/dev/(?!(?:null|zero|full|u?random|std(?:in|out|err)|console|tty[^/]*|log|kmsg)\Z"
    r"|(?:fd|pts|pty|shm|tcp|udp|mqueue|null)(?:/|\Z))."
)
# Disks, memory and firmware. A name in a folder may be a logical volume.
_STORE = re.compile(
    r"/dev/(?:(?:[shv]|xv|das)d[a-z]{0,3}(?:[0-9].*)?|root|k?mem|port|nvram|.*(?:disk|/).*"
    r"|(?:nvme|mmcblk|md|dm-|loop|[nr]bd|drbd|bcache|z?ram|pmem|dax|mtd|ubi|watchdog).*"
    r"|(?:s[rgt]|scd|nst|ng|fd|zd|a?da|nda|vtbd)[0-9].*|cdrom|cdrw|dvd|dvdrw|tape)",
    re.I | re.S,
)
_RECURSIVE = re.compile(r"-[A-Za-z]*?[rR]|--r(?:e|ec|ecu|ecur|ecurs|ecursi|ecursiv|ecursive)?\Z")
_PARTITIONERS = ("fdisk", "sfdisk", "gdisk", "sgdisk", "parted")
_FORMATTERS = (
    *("mkfs", "mkfs.ext4", "mke2fs", "mkdosfs", "mkntfs", "mkswap", "wipefs", "blkdiscard", "pvcreate", "cryptsetup"),
    *("cfdisk", *_PARTITIONERS),
)
_OWNERS = ("chmod", "chown", "chgrp")
_DUMPERS, _WRITERS, _COPIERS = ("dd", "dcfldd"), ("tee", "shred", "truncate"), ("cp", "mv", "install", "ddrescue")
NAMES = ("rm", *_OWNERS, *_FORMATTERS, *_DUMPERS, *_WRITERS, *_COPIERS)
_LISTS = frozenset({"-l", "--list", "-p", "--print", "print", "-d", "--dump"})
_CHANGES = frozenset({"mklabel", "mkpart", "rm", "-Z", "--zap-all", "-o", "--clear", "-n", "--new"})


def check(command: Command, homes: frozenset[str]) -> BuiltIn | None:
    name, arguments = command.program, command.argv[1:]
    if name == "rm" or command.removes_operands:
        is_recursive = command.removes_operands or _may_recurse(arguments)
        return _protected(_paths(command, arguments), homes) if is_recursive else None
    if name in _OWNERS:
        is_recursive = any(re.match("-[a-z]*R|--rec", word) for word in arguments)
        wrecks = is_recursive and any(_whole(path) == "/" for path in _paths(command, arguments))
        return BuiltIn.CHMOD_ROOT if wrecks else None
    if name in _FORMATTERS or name.startswith("mkfs."):
        formats = not _only_looks(name, arguments) and any(map(_DEVICE.match, _paths(command, arguments)))
        return BuiltIn.FORMAT_DEVICE if formats else None
    written = _written(name, arguments)
    return BuiltIn.OVERWRITE_DEVICE if written and any(map(may_hold_data, _paths(command, written))) else None


def may_hold_data(path: str) -> bool:
    """Whether it may be a device that a write would ruin. A terminal is none, nor is a slip such as /dev/nul."""
    return bool(_DEVICE.match(path) and (_STORE.fullmatch(path) or not is_known(path)))


def _may_recurse(arguments: list[str]) -> bool:
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    return any(_RECURSIVE.match(word) or is_arbitrary(word[:2]) for word in options)


def _paths(command: Command, words: list[str]) -> Iterator[str]:
    for word in dict.fromkeys(words):
        if word and not word.startswith("-"):
            for folder in command.folders:
                yield resolve(word, folder)


def _whole(path: str) -> str:
    """Everything in a folder amounts to the folder: /usr/* is /usr."""
    if not path.endswith(STAR):
        return path
    names = path.split("/")
    while _EVERYTHING.fullmatch(names[-1]):
        names.pop()
    return "/".join(names) or "/"


def _protected(paths: Iterable[str], homes: frozenset[str]) -> BuiltIn | None:
    for path in map(_whole, paths):
        if path == "/" or path in _SYSTEM:
            return BuiltIn.REMOVE_ROOT
        if path in homes or _HOME.fullmatch(path):
            return BuiltIn.REMOVE_HOME
        if len(path) < 12 and path.count("/") == 1 and UNKNOWN not in path and not path.isascii():
            pattern = path.replace(STAR, "*").replace(NAME, "?").replace("[", "?")
            if any(fnmatchcase(folder, pattern) for folder in (*_SYSTEM, "/home", "/root")):
                return BuiltIn.REMOVE_ROOT
    return None


def _only_looks(name: str, arguments: list[str]) -> bool:
    if name == "wipefs":
        return not any(re.match("-[a-z]*[ao]|--all|--offset", word) for word in arguments)
    if name == "cryptsetup":
        return not {"luksFormat", "luksErase", "erase"} & set(arguments)
    lists = _LISTS - {"-d"} if name == "sgdisk" else _LISTS
    return name in _PARTITIONERS and bool(lists & set(arguments)) and not _CHANGES & set(arguments)


def _written(name: str, arguments: list[str]) -> list[str]:
    if name in _DUMPERS:
        return [word[3:] for word in arguments if word.startswith("of=")]
    if name in _WRITERS:
        return arguments
    if name in _COPIERS:
        return [word for word in arguments if not word.startswith("-")][1:][-1:]
    return []
