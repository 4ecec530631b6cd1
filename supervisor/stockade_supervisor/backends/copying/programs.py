"""The copier and the scanner as programs for `python -c`, and what their helpers have in common."""

from stockade.loading import secret_files
from stockade.plan import Mount, Plan, profile
from stockade.plan.folders import is_within
from stockade.review import bundle
from stockade_supervisor.backends.copying import copier, scanner
from stockade_supervisor.standalone import standalone

BASELINE = "/baseline"
COPIER, SCANNER = (standalone(each, secret_files, bundle) for each in (copier, scanner))
_FULL = ("No space left on device", "Disk quota exceeded")
_HELPERS_OWN = ("/bin", "/etc", "/lib", "/usr/bin", "/usr/lib")


def is_full(complaint: str) -> bool:
    return any(words.lower() in complaint.lower() for words in _FULL)


def kept_volumes(plan: Plan) -> list[Mount]:
    """Those on disk, unless they would cover the helper's own programs."""
    kept = {profile.DATA, *(path for path, volume in plan.folders.items() if not volume.options)}
    harmless = {path for path in kept if not is_within(path, _HELPERS_OWN) and path != "/usr"}
    return [mount for mount in plan.agent.mounts if mount.target in harmless]
