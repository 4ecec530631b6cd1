"""Looks into an image for what its settings do not say: who its user is, where its home is, and what lies where."""

import dataclasses
import posixpath
import re
from typing import NamedTuple

from stockade.plan import Contents, Image, folders, profile
from stockade_supervisor.backends.docker.engine.archives import Archives
from stockade_supervisor.backends.docker.helpers.launcher import Helpers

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


async def look_into(archives: Archives, helpers: Helpers, image: Image) -> Image:
    """The image with its `contents`. Nothing of it is run."""
    async with helpers.unstarted(image.id) as ref:

        async def table(name: str) -> list[list[str]]:
            text = (await archives.read(ref, f"/etc/{name}", _TABLE_BYTES)).decode(errors="replace")
            return [line.split(":") for line in text.splitlines()]

        rows = (row for row in await table("passwd") if len(row) > 5 and _is_id(*row[2:4]))
        accounts = [_Account(row[0], row[2], row[3], row[5]) for row in rows]
        account = _account(image.user, accounts, await table("group") if ":" in image.user else [])
        home = _named_home(image, account, accounts) or await _filled_home(archives, ref)
        contents = Contents(
            owner=f"{account.uid}:{account.gid}",
            home=home,
            sizes={path: await archives.size(ref, path, folders.LARGEST_COPY) for path in folders.wanted(image, home)},
            has_shell=bool(await archives.find(ref, "/bin/sh")),
            has_apt=bool(await archives.find(ref, "/etc/apt/apt.conf.d")),
        )
        for word in () if image.workdir else _relative_words(image):
            # Without a WORKDIR an agent starts in /data, but this one names its program from Docker's default.
            if (found := await archives.find(ref, f"/{word}")) and not found.is_folder:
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


async def _filled_home(archives: Archives, ref: str) -> str:
    """Root's, if the build has put something there and nothing into the agent's."""
    if await archives.size(ref, profile.AGENT_HOME, 0) or not (size := await archives.size(ref, "/root", _STOCK_BYTES)):
        return profile.AGENT_HOME
    found, stock = [await archives.read(ref, path, _TABLE_BYTES) for path in ("/root/.bashrc", _STOCK_BASHRC)]
    return profile.AGENT_HOME if stock and (found, size) == (stock, _STOCK_BYTES) else "/root"


def _relative_words(image: Image) -> list[str]:
    words = " ".join((*image.entrypoint, *image.command)).split()
    return [word for word in words if re.fullmatch(r"[\w.][\w./-]{0,200}", word) and word != "."][:_MOST_WORDS]
