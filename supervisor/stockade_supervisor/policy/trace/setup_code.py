"""Knows the tools that print shell code to set themselves up, as in `eval "$(pyenv init -)"`."""

import re

from ..paths import program_name
from ..placeholders import NAME, UNKNOWN, WORDS

# Stands for that code, which sets variables and defines the tool's own functions.
SET_UP = f"PATH={NAME}\n"

_MORE = rf"(?: [\w./:=,@+{NAME}{UNKNOWN}{WORDS}-]+)*"
_ARGUMENTS = {
    "conda mamba micromamba": rf"(?:shell\.\w+|shell(?: -s \w+| --shell[ =]\w+)?) (?:hook|activate|deactivate){_MORE}",
    "pyenv rbenv nodenv goenv jenv plenv phpenv luaenv": rf"(?:init|virtualenv-init){_MORE}",
    "direnv": rf"(?:hook|export){_MORE}",
    "mise rtx": rf"(?:activate|env|hook-env){_MORE}",
    "fnm docker-machine": rf"env{_MORE}",
    "opam": rf"(?:config )?env{_MORE}",
    "brew": rf"shellenv{_MORE}",
    "pixi": rf"shell-hook{_MORE}",
    "keychain": rf"(?:(?:-q|--quiet) )?--eval{_MORE}",
    "modulecmd": rf"(?:ba)?sh{_MORE}",
    "register-python-argcomplete": r"[\w.-]+",
    "pipenv": "activate",
    "poetry": "env activate",
    "pdm": rf"venv activate{_MORE}",
    "luarocks": rf"path{_MORE}",
    "spack": rf"(?:load|env activate) --sh{_MORE}",
    "minikube": rf"(?:(?:-p|--profile) [\w-]+ )?(?:docker|podman)-env{_MORE}",
    "starship zoxide": rf"init{_MORE}",
    "kubectl helm gh docker npm pip pip3": rf"completion{_MORE}",
    "uv": r"generate-shell-completion \w+",
    "perl": r"(?:-I\S+ )?-Mlocal::lib(?:=[\w./,-]+)?",
    "dircolors": r"(?:(?:-b|--sh|--bourne-shell)(?: |\Z))?[\w./]*",
    "lesspipe": "",
    # With an operand, these run it as a command, and print its output.
    "ssh-agent": rf"(?:(?:-[sk]|-[at] [\w./{NAME}{UNKNOWN}-]+)(?: |\Z))*",
    "dbus-launch": r"(?:--(?:sh-syntax|auto-syntax|exit-with-session)(?: |\Z))+",
    "gpg-agent": r"--daemon(?: --(?:sh|enable-ssh-support))*",
}
_TOOLS = {name: re.compile(arguments) for names, arguments in _ARGUMENTS.items() for name in names.split()}


def prints_set_up(argv: list[str]) -> bool:
    pattern = _TOOLS.get(program_name(argv[0]))
    return bool(pattern and pattern.fullmatch(" ".join(argv[1:])))
