"""These tests run under scripts/with-cluster, as `make test-kubernetes` does it."""

from tests.support import cluster


def pytest_runtest_setup(item):
    cluster.need_cluster()
