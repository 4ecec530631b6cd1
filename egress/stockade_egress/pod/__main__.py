"""Starts one of a pod's programs: `fence`, `gate`, `link` or `canary`, with its arguments."""

import importlib
import os
import sys

importlib.import_module(f"stockade_egress.pod.{sys.argv[1]}").main(sys.argv[2:])
sys.stdout.flush()
os._exit(0)
