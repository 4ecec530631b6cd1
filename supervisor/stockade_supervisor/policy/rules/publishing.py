"""Recognises commands that publish: pushes, packages, images and releases."""

from ..paths import program_name
from ..trace import Command
from .catalogue import BuiltIn
from .dry_runs import is_dry_run
from .subcommands import Match, leads

_IMAGES = "push, image push, manifest push, compose push"
_SUBCOMMANDS = {
    "git": "push, send-pack, http-push, send-email, subtree push, lfs push, svn dcommit",
    "npm": "publish, unpublish, pub, publ, publi, publis",
    "yarn": "publish, npm publish",
    "twine": "upload",
    "maturin": "publish, upload",
    "cargo": "publish, yank",
    "gem": "push, yank",
    "helm": "push",
    "nuget": "push",
    "dotnet": "nuget push",
    "gh": "release create, release upload",
    "mix": "hex.publish",
    "anaconda": "upload",
    **dict.fromkeys(["pnpm", "bun", "deno", "jsr", "lerna", "changeset", "vsce"], "publish"),
    **dict.fromkeys(["uv", "poetry", "flit", "hatch", "pdm", "rye"], "publish"),
    **dict.fromkeys(["docker", "podman", "buildah", "nerdctl"], _IMAGES),
    **dict.fromkeys(["mvn", "mvnw"], "deploy, deploy:deploy, deploy:deploy-file, release:perform"),
    **dict.fromkeys(["gradle", "gradlew"], "publish, publishPlugins"),
    **dict.fromkeys(["dart", "flutter"], "pub publish"),
}
_PUBLISHERS = {name: [each.split() for each in listed.split(",")] for name, listed in _SUBCOMMANDS.items()}
NAMES = tuple(_PUBLISHERS)


def check(command: Command) -> BuiltIn | None:
    name, argv = command.program, command.argv
    if "upload" in argv and "setup.py" in map(program_name, argv[:2]):
        return BuiltIn.PUBLISH_PACKAGE
    if name not in _PUBLISHERS or (len(argv) <= 3 and argv[-1] in ("--help", "-h")):
        return None
    if _SUBCOMMANDS[name] is _IMAGES and "--push" in argv and {"build", "bake"} & set(argv[1:3]):
        return BuiltIn.PUBLISH_PACKAGE
    matches = ((leads(command, words), words) for words in _PUBLISHERS[name])
    match = max((each for each, words in matches if each and not is_dry_run(command, words)), default=Match.NO)
    if match is Match.YES:
        return BuiltIn.GIT_PUSH if name == "git" else BuiltIn.PUBLISH_PACKAGE
    return BuiltIn.UNKNOWN_CODE if match is Match.MAYBE else None
