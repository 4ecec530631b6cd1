"""A pod's fixed paths and words. It imports nothing, to keep the first process small."""

POD_DIR = "/run/stockade/pod"
"""In memory. The fence and the gate write here, and the agent can only read."""
BUSYBOX = f"{POD_DIR}/busybox"
"""Nobody may read it, so the kernel lets nobody trace a process that runs it, or open that one's files."""
SHIELD = f"{POD_DIR}/shield"
"""Starts the first process under a filter, so that the agent can change neither its priority nor its limits."""
INIT_SCRIPT = f"{POD_DIR}/init.sh"
ORDERS = f"{POD_DIR}/orders"
REPLIES = f"{POD_DIR}/replies"
ETC = "etc"
TERMINATION_LOG = f"{POD_DIR}/closed/termination-log"
"""The kubelet mounts a writable file of the node's disk here, in a folder that the agent cannot enter."""

OWN_BUSYBOX, OWN_SHIELD = "/opt/stockade/busybox", "/opt/stockade/shield"
PRIVATE_DIR = "/run/stockade/private"
"""In memory, and the gate's alone."""
CONTROL = f"{PRIVATE_DIR}/control"
SECRETS = f"{PRIVATE_DIR}/secrets"
SOCKET = f"{PRIVATE_DIR}/steward"
DATA = "/data"

START_SECONDS = 120
"""How long a gate waits for its first deadline. Nothing of the agent runs before that."""
MOST_PIDS = 4096
"""The highest podPidsLimit that is told from none."""

# These begin the last lines of a gate's log, which hold what no supervisor may have heard.
SPOOL_LINE, STATE_LINE, LAST_LINE = "stockade-spool ", "stockade-state ", "stockade-end"
