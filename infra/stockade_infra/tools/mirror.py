"""The mirror route: conda-forge's Pulumi, and its Terraform provider behind Stockade's bridge."""

import shutil
from pathlib import Path

from stockade_infra.tools.programs import ProgramFailed, run

PULUMI = "3.125.0"
PROVIDER = "4.2.0"
RELEASE = f"{PULUMI}-{PROVIDER}"
PACKAGES = (f"pulumi-core={PULUMI}", f"pulumi-sdk-python={PULUMI}", f"terraform-provider-docker={PROVIDER}")

_BRIDGE = """\
#!/bin/sh
exec "${PULUMI_PYTHON_CMD:-python3}" -P -m stockade_infra.bridge "${0%/*}/../terraform-provider-docker"
"""


def install(folder: Path) -> Path:
    work = folder / "conda"
    prefix = work / "prefix"
    _create(prefix, work)
    # The programs are static, so they are moved out and the environment is dropped.
    programs = folder / "bin"
    programs.mkdir()
    for program in prefix.glob("bin/pulumi*"):
        shutil.copy(program, programs)
    provider = next(prefix.glob("plugins/**/terraform-provider-docker*"), None)
    if provider is None:
        raise ProgramFailed("conda-forge's terraform-provider-docker package holds no provider.")
    shutil.copy(provider, folder / "terraform-provider-docker")
    bridge = programs / "pulumi-resource-docker"
    bridge.write_text(_BRIDGE)
    bridge.chmod(0o755)
    shutil.rmtree(work)
    return programs / "pulumi"


def _create(prefix: Path, work: Path) -> None:
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if client is None:
        raise ProgramFailed(
            "Pulumi has to come from conda-forge on this host, and none of micromamba, mamba or conda is on "
            "PATH. Install one (bin/micromamba from conda-forge's `micromamba` package is enough, and needs "
            "no root), then try again."
        )
    options = ["--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]
    # A system-wide package cache may not be writable for this user.
    env = {"CONDA_PKGS_DIRS": str(work / "packages"), "CONDA_REGISTER_ENVS": "false"}
    try:
        run([client, "create", "--prefix", prefix, *options, *PACKAGES], env, timeout=900)
    except ProgramFailed as error:
        raise ProgramFailed(
            f"Cannot get {', '.join(PACKAGES)} from conda-forge ({error}). "
            "Point channel_alias in ~/.condarc at your mirror, then try again."
        ) from error
