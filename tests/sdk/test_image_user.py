"""The root profile with an image whose USER is not root."""

import pytest

import stockade
from stockade import Sandbox, StockadeError
from tests.support.deployments import remove_built_images
from tests.support.images import image_with
from tests.support.site import eventually

pytestmark = pytest.mark.docker


@pytest.fixture
def with_user(shared, tmp_path):
    def create(user, **keys):
        (tmp_path / "Dockerfile").write_text(f"FROM stockade/agent\nUSER {user}\n")
        return Sandbox.create(build=tmp_path, profile="root", **keys)

    yield create
    remove_built_images(shared)


def test_commands_are_the_users_and_root_keeps_its_capabilities(with_user):
    with with_user("nobody") as box:
        box.write_file("/tmp/mine", "text")
        assert box.exec(["sh", "-c", "whoami; stat -c %U /tmp/mine"]).stdout == "nobody\nnobody\n"
        assert box.exec(["grep", "CapEff", "/proc/self/status"]).stdout.split()[1] == "0" * 16
        assert box.exec(["chown", "daemon", "/tmp/mine"], user="root").ok


def test_the_images_own_user_and_files_are_as_on_docker(shared):
    lines = ("RUN useradd -m -u 1234 app && echo left >/tmp/file", "USER app", "VOLUME /srv/state", 'CMD ["python3"]')
    script = "id -un; echo ~; cat /tmp/file; touch new"
    with image_with(shared, *lines) as tag, Sandbox.create(image=tag, profile="root") as box:
        assert box.exec(["sh", "-ec", script]).stdout == "app\n/home/app\nleft\n"
        assert stockade.run(["sh", "-ec", script], image=tag, profile="root").stdout == "app\n/home/app\nleft\n"
        assert box.exec(["sh", "-c", "pkill python; touch /srv/state/new /usr/new"], user="root").ok
        assert shared.call("POST", f"sandboxes/{box.name}/verify")["ok"]


def test_a_real_program_is_the_users(with_user):
    with with_user("nobody", command=["sh", "-c", "whoami >/tmp/who; sleep infinity"]) as box:
        assert eventually(lambda: box.exec(["cat", "/tmp/who"]).stdout) == "nobody\n"


def test_a_user_that_the_image_lacks_is_named(with_user):
    with pytest.raises(StockadeError, match="absent"):
        with_user("absent")
