"""Looks into an image for what its settings do not say: who its user is, where its home is, and what lies where."""

import dataclasses
import posixpath
import re
from typing import NamedTuple, Protocol

from stockade.plan import Contents, Image, folders, profile

OWN_CONTENTS = Contents("0:0", profile.AGENT_HOME, {profile.AGENT_HOME: 0})
"""Those of Stockade's own image, which a first run should not have to wait for."""

_TABLE_BYTES = 1 << 20
# Debian and Ubuntu give root two small files.
_STOCK_BASHRC, _STOCK_BYTES = "/usr/share/base-files/dot.bashrc", 2 * 4096
_MOST_WORDS = 8
# What the passwd entries of system accounts give in place of a home.
_NO_HOMES = re.compile(r"/(dev/null|nonexistent|(usr/)?s?bin|var/empty)?")


class _Account(NamedTuple):
    name: str
    uid: str
    gid: str
    home: str


class ImageFiles(Protocol):
    """Reads an image's files, and runs none of them."""

    async def read(self, path: str, most: int) -> bytes:
        """The start of a file, or nothing if it is none."""

    async def size(self, path: str, most: int) -> int:
        """The memory that a copy of a folder's content would take. Counting may stop once it is above `most`."""

    async def is_folder(self, path: str) -> bool | None:
        """None if there is nothing."""


async def look_into(files: ImageFiles, image: Image) -> Image:
    """The image with its `contents`."""

    async def table(name: str) -> list[list[str]]:
        text = (await files.read(f"/etc/{name}", _TABLE_BYTES)).decode(errors="replace")
        return [line.split(":") for line in text.splitlines()]

    rows = (row for row in await table("passwd") if len(row) > 5 and _is_id(*row[2:4]))
    accounts = [_Account(row[0], row[2], row[3], row[5]) for row in rows]
    account = _account(image.user, accounts, await table("group") if ":" in image.user else [])
    home = _named_home(image, account, accounts) or await _filled_home(files)
    contents = Contents(
        owner=f"{account.uid}:{account.gid}",
        home=home,
        sizes={path: await files.size(path, folders.LARGEST_COPY) for path in folders.wanted(image, home)},
        has_shell=await files.is_folder("/bin/sh") is not None,
        has_apt=await files.is_folder("/etc/apt/apt.conf.d") is not None,
    )
    for word in () if image.workdir else _relative_words(image):
        # Without a WORKDIR an agent starts in /data, but this one names its program from Docker's default.
        if await files.is_folder(f"/{word}") is False:
            return dataclasses.replace(image, contents=contents, workdir="/")
    return dataclasses.replace(image, contents=contents)


def _account(user: str, accounts: list[_Account], groups: list[list[str]]) -> _Account:
    """As Docker reads USER. A name that the image lacks counts as root here, and Docker refuses it later."""
    name, _, group = (user or "0").partition(":")
    unknown = _Account(name, name if _is_id(name) else "0", "0", "")
    account = next((each for each in accounts if name in (each.name, each.uid)), unknown)
    named = (row[2] for row in groups if len(row) > 2 and row[0] == group and _is_id(row[2]))
    return account._replace(gid=group if _is_id(group) else next(named, account.gid))


def _is_id(*words: str) -> bool:
    return all(re.fullmatch(r"[0-9]{1,10}", word) for word in words)


def _named_home(image: Image, account: _Account, accounts: list[_Account]) -> str | None:
    """A home that holds the image's work or programs must be the agent's, who could not enter it otherwise."""
    variables = image.variables
    places = [image.workdir, *variables.get("PATH", "").split(":")]
    homes = (each.home for each in accounts if each.home == "/root" or each.home.startswith("/home/"))
    used = [home for home in homes if any(folders.is_within(place, [home]) for place in places)]
    for home in (variables.get("HOME", ""), account.home if account.uid != "0" else "", *used):
        if re.fullmatch(r"/[^/:\n][^:\n]*", home) and not _NO_HOMES.fullmatch(home := posixpath.normpath(home)):
            return home
    return None if account.uid == "0" else profile.AGENT_HOME


async def _filled_home(files: ImageFiles) -> str:
    """Root's, if the build has put something there and nothing into the agent's."""
    if await files.size(profile.AGENT_HOME, 0) or not (size := await files.size("/root", _STOCK_BYTES)):
        return profile.AGENT_HOME
    found, stock = [await files.read(path, _TABLE_BYTES) for path in ("/root/.bashrc", _STOCK_BASHRC)]
    return profile.AGENT_HOME if stock and (found, size) == (stock, _STOCK_BYTES) else "/root"


def _relative_words(image: Image) -> list[str]:
    words = " ".join((*image.entrypoint, *image.command)).split()
    return [word for word in words if re.fullmatch(r"[\w.][\w./-]{0,200}", word) and word != "."][:_MOST_WORDS]
