"""The variables that an agent starts with, beside its image's own."""

import math
from collections.abc import Mapping

from stockade.plan.objects import Image, Network
from stockade.plan.profile import AGENT_HOME, Profile
from stockade_egress.layout import GATE_NAME, PROXY_PORT

# Git takes the name from the passwd entry and the address from EMAIL, unless the user configures others.
_ANYBODY = {"EMAIL": "agent@stockade.invalid"}
BASE_ENV = {"HOME": AGENT_HOME, "USER": "agent", "LOGNAME": "agent", **_ANYBODY}
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# These programs count the host's cores, and know nothing of a CPU limit.
_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS"),
    *("POLARS_MAX_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT", "PYTEST_XDIST_AUTO_NUM_WORKERS"),
)


def agent_env(
    profile: Profile, image: Image, home: str, cpus: float, inner: Network | None, asked: Mapping[str, str]
) -> dict[str, str]:
    """What the caller has `asked` for wins, except over the way to the gate."""
    own = image.variables
    defaults = dict.fromkeys(_THREAD_COUNTS, str(math.ceil(cpus))) | _ANYBODY
    env = {name: value for name, value in defaults.items() if name not in own}
    # Under root, Docker gives each user the home of its passwd entry.
    if not profile.owns_image:
        env = BASE_ENV | env | {"HOME": home, "PATH": _with_user_programs(own.get("PATH", DEFAULT_PATH), home)}
    env |= asked
    return env | proxy_env(inner, own | env) if inner else env


def proxy_env(inner: Network, given: Mapping[str, str]) -> dict[str, str]:
    """Both spellings, since curl reads only the lower-case one. Node and Java read neither unless told to.

    Exceptions and Java options that are `given` are kept.
    """
    gate = inner.gate_address
    direct = ["localhost", "127.0.0.1", "0.0.0.0", "sandbox", inner.agent_address, gate, GATE_NAME]
    theirs = (name.strip() for key in ("no_proxy", "NO_PROXY") for name in given.get(key, "").split(","))
    proxy = f"http://{gate}:{PROXY_PORT}"
    lower = {
        "http_proxy": proxy,
        "https_proxy": proxy,
        "no_proxy": ",".join(dict.fromkeys(filter(None, (*direct, "127.0.0.0/8", *theirs)))),
    }
    java = [f"-D{scheme}.proxyHost={gate} -D{scheme}.proxyPort={PROXY_PORT}" for scheme in ("http", "https")]
    java += [f"-Dhttp.nonProxyHosts={'|'.join(direct)}|127.*", given.get("JAVA_TOOL_OPTIONS", "")]
    told = {"NODE_USE_ENV_PROXY": "1", "JAVA_TOOL_OPTIONS": " ".join(java).strip()}
    return lower | {name.upper(): value for name, value in lower.items()} | told


def _with_user_programs(path: str, home: str) -> str:
    """Where the image is read-only, pip installs into the home."""
    folder = f"{home}/.local/bin"
    return path if folder in path.split(":") else f"{path}:{folder}"
