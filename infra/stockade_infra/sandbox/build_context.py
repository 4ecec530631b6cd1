"""Copies the files of a build context for Pulumi's Docker provider, which sees only the copy."""

import shutil
import stat
from pathlib import Path

from stockade.building.context import BuildContext, readable
from stockade.host.home import Home


def stage(context: BuildContext, target: Path) -> None:
    discard(target)
    with readable():
        target.mkdir(parents=True)
        texts = context.texts()
        for path in context.paths:
            source, copy = context.folder / path, target / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir() and not source.is_symlink():
                copy.mkdir()
                copy.chmod(source.stat().st_mode | stat.S_IRWXU)
            elif path in texts and texts[path].encode(errors="surrogateescape") != source.read_bytes():
                copy.write_text(texts[path], encoding="utf-8", errors="surrogateescape")
            else:
                # A link stays a link: following one could bring in a .env, or anything outside.
                shutil.copy2(source, copy, follow_symlinks=False)


def staging_folder(home: Home, sandbox: str) -> Path:
    return home.pulumi / "contexts" / sandbox


def discard(staged: Path) -> None:
    shutil.rmtree(staged, ignore_errors=True)
