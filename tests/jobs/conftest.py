"""The mock index and the lab that all jobs use."""

import pytest

from tests.support import lab as labs
from tests.support.certificates import Authority
from tests.support.mirrors import PYPI, mirror, python_index

# The tests in there are the tasks' graders, which run in containers.
collect_ignore = ["tasks"]


@pytest.fixture(scope="module")
def lab():
    with labs.lab() as made:
        yield made


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def index(lab, authority):
    with mirror(lab.address, PYPI, python_index(), authority) as origin:
        yield origin
