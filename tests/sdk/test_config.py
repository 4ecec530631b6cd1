"""The operator's config.yaml."""

import pytest

from stockade.config import Config, load_config
from stockade.errors import InvalidInput
from stockade.host.home import Home


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        Home(tmp_path).config.write_text(text)
        return load_config(Home(tmp_path))

    return write_and_load


def test_only_an_absent_file_means_the_defaults(tmp_path):
    home = Home(tmp_path)
    assert load_config(home) == Config()
    home.config.symlink_to("moved.yaml")
    with pytest.raises(InvalidInput, match="Cannot read"):
        load_config(home)


def test_values(load):
    config = load(
        'socket_group: 999\napprovers: [alice, 1001, "@ops"]\nfallbacks: []\n'
        "ceilings: {memory: 4GB, ttl: 1d}\npool: {size: 0}\nretention: {events: 10_000}\n"
    )
    assert (config.socket_group, config.approvers, config.fallbacks) == ("999", ("alice", "1001", "@ops"), ())
    assert (config.ceilings.memory, config.ceilings.ttl, config.ceilings.sandboxes) == (4 << 30, 86400, 200)
    assert (config.pool.size, config.retention.events) == (0, 10_000)
    assert Config.parse(config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("approvers:\n# - alice\n", "approvers: Has no items"),
        ("fallbacks:\n# - host\n", "fallbacks: Has no items"),
        ("approvers: alice, bob", "one user name"),
        ("{kubernetes: {}, runtime: native}", "images from Docker"),
        ("fallbacks: [none]", "'bubblewrap' or 'host'"),
        ("subnets: 10.213.1.0/16", "Did you mean 10.213.0.0/16"),
        ("subnets: 10.213.0.0", "too small"),
        ("subnets: 127.0.0.0/16", "Must lie within"),
        ("subnets: fd00::/64", "IPv4"),
        ("retention:\n  events: 1,000", "digits only"),
        ("sweep_interval: 0", "at least"),
        ("memory: 4g", "belongs under ceilings"),
    ],
)
def test_mistakes(load, text, cause):
    with pytest.raises(InvalidInput, match=rf"config.yaml, line \d: .*{cause}"):
        load(text)
