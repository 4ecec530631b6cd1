"""Starts the gate."""

import os
import sys

from stockade_egress.timer import main

main(sys.argv[1:])
# The agent lives for as long as this process does, so skip the interpreter's clean-up.
os._exit(0)
