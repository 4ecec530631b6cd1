"""The programs that start another command, and where in their arguments that command is."""

from dataclasses import dataclass

from ..options import Options


@dataclass(frozen=True, slots=True)
class Launcher:
    """How one program's arguments lead to the command that it starts."""

    options: Options
    operands: int = 0  # its own, before the command
    script: tuple[str, ...] = ()  # options whose value is shell code
    folder: tuple[str, ...] = ()  # options whose value is the working folder
    idle: tuple[str, ...] = ()  # options with which it starts nothing
    shell: tuple[str, ...] = ()  # options with which it starts a shell if given no command
    is_plumbing: bool = False  # it grants nothing, so a strict policy need not list it
    assigns: bool = False  # NAME=value words come before the command
    joins: bool = False  # the command's words are joined and given to a shell
    permutes: bool = False  # options may follow operands, and there is no command but a shell
    takes_package: bool = False  # the command may be written name@version


def _plumbing(valued: str = "", operands: int = 0, idle: tuple[str, ...] = ()) -> Launcher:
    return Launcher(Options(valued), operands, idle=idle, is_plumbing=True)


def _tool(valued: str = "", script: tuple[str, ...] = ()) -> Launcher:
    return Launcher(Options(valued, abbreviated=False), script=script, takes_package=True)


_SU = Launcher(
    Options("-c --command --session-command -s --shell -g --group -G --supp-group -w -u --user"),
    script=("-c", "--command", "--session-command"),
    permutes=True,
)
_UV = _tool(
    "-p --python -w --with --with-editable --with-requirements --from --extra --no-extra --group --no-group "
    "--only-group --package --project --directory --env-file --index --default-index -i --index-url "
    "--extra-index-url -f --find-links --cache-dir --config-file --color --resolution --prerelease "
    "--exclude-newer --link-mode -P --upgrade-package --reinstall-package --refresh-package "
    "--index-strategy --python-platform --python-preference -c --constraints --overrides -C --config-setting"
)
_NPX = _tool("-p --package -c --call -w --workspace --registry --cache --prefix", script=("-c", "--call"))
_PNPM = _tool("-C --dir -F --filter -p --package --cwd")
_CONDA = _tool("-n --name -p --prefix --cwd -r --root-prefix")
_POETRY = _tool("-C --directory -P -p --project -e --env --venv")

# Keyed by the program and, where it has them, the subcommands that lead to the command.
LAUNCHERS: dict[tuple[str, ...], Launcher] = {
    ("env",): Launcher(
        Options("-u --unset -C --chdir -S --split-string -a --argv0"),
        folder=("-C", "--chdir"),
        is_plumbing=True,
        assigns=True,
    ),
    ("sudo",): Launcher(
        Options(
            "-u --user -g --group -h --host -p --prompt -C --close-from -D --chdir -R --chroot -r --role "
            "-t --type -T --command-timeout -U --other-user"
        ),
        folder=("-D", "--chdir"),
        idle=("-l", "--list", "-e", "--edit"),
        shell=("-s", "--shell", "-i", "--login"),
        assigns=True,
    ),
    ("doas",): Launcher(Options("-u -C"), shell=("-s",)),
    ("su",): _SU,
    ("runuser",): _SU,
    ("script",): Launcher(
        Options("-c --command -E --echo -I -O -B -T -m -o"), script=("-c", "--command"), permutes=True
    ),
    ("flock",): Launcher(
        Options("-w --wait --timeout -E --conflict-exit-code -c --command"),
        operands=1,
        script=("-c", "--command"),
        is_plumbing=True,
    ),
    ("watch",): Launcher(Options("-n --interval -q --equexit -d?"), is_plumbing=True, joins=True),
    ("timeout",): _plumbing("-s --signal -k --kill-after", operands=1),
    ("nice",): _plumbing("-n --adjustment"),
    ("ionice",): _plumbing("-c --class -n --classdata", idle=("-p", "--pid")),
    ("taskset",): _plumbing(operands=1, idle=("-p", "--pid")),
    ("chrt",): _plumbing("-T -P -D", operands=1, idle=("-p", "--pid")),
    ("stdbuf",): _plumbing("-i --input -o --output -e --error"),
    ("time",): _plumbing("-f --format -o --output"),
    ("command",): _plumbing(idle=("-v", "-V")),
    ("exec",): _plumbing("-a"),
    **{(name,): _plumbing() for name in ("nohup", "setsid", "busybox", "toybox", "unbuffer", "chronic")},
    **{(name,): Launcher(Options()) for name in ("fakeroot", "prlimit", "valgrind", "tini", "dumb-init")},
    **{(name,): Launcher(Options("--userspec --groups"), operands=1) for name in ("chroot", "gosu", "su-exec")},
    ("setpriv",): Launcher(Options("--reuid --regid --groups --inh-caps --bounding-set --ambient-caps")),
    ("unshare",): Launcher(Options("-R --root -w --wd -S --setuid -G --setgid --propagation")),
    ("nsenter",): Launcher(Options("-t --target -S --setuid -G --setgid")),
    ("strace",): Launcher(Options("-a -b -e -E -I -o --output -O -p -P -s -S -u -X")),
    ("ltrace",): Launcher(Options("-a -e -l -n -o -p -s -u")),
    ("xvfb-run",): Launcher(Options("-e -f -n --server-num -p -s --server-args -w")),
    **dict.fromkeys([("uv", "run"), ("uv", "tool", "run"), ("uvx",)], _UV),
    **dict.fromkeys([("npx",), ("bunx",), ("pnpx",), ("npm", "exec"), ("npm", "x"), ("bun", "x")], _NPX),
    **{(name, word): _PNPM for name in ("pnpm", "yarn") for word in ("exec", "dlx")},
    **{(name, "run"): _CONDA for name in ("conda", "mamba", "micromamba")},
    **{(name, "run"): _POETRY for name in ("poetry", "pdm", "pipenv", "hatch", "pixi", "rye")},
    ("pipx", "run"): _tool("--spec --python --pip-args -i --index-url"),
    ("bundle", "exec"): _tool(),
    ("corepack",): _tool(),
}
