"""The gate's fixed folders, file names and ports. It imports nothing, to keep the first process small."""

GATE_UID = 65532
GATE_NAME = "gate.stockade.internal"
TIMER_ONLY = "--timer-only"

CONTROL_DIR = "/run/stockade/control"
SECRETS_DIR = "/run/stockade/secrets"
SPOOL_DIR = "/run/stockade/spool"

DEADLINE_FILE = "deadline"
CONFIG_FILE = "config.json"
SECRETS_FILE = "secrets.json"
ACTIVITY_FILE = "activity"
STATUS_FILE = "status.json"

POD_NETWORK = "127.0.0.0/8"
"""In a pod, the gate and the agent share this."""
PROXY_PORT = 3128
CREDENTIAL_PORT = 3129
RELAY_BASE_PORT = 20000

PLACEHOLDER = "stockade-placeholder"
VERIFY_HEADER = "x-stockade-verify"
