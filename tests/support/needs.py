"""A test that lacks something of the host is skipped visibly. In CI it fails."""

import os

import pytest


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
