"""Zeroes, histograms and first samples."""

import pytest

from stockade.config import parse_address
from stockade_supervisor.journal import Journal
from stockade_supervisor.metrics.counters import Debuts, counted, series
from stockade_supervisor.metrics.exposition import render

RUNS, BYTES = series("runs"), series("egress_bytes", sandbox="new")


def test_buckets_add_up_and_only_present_sandboxes_have_series(tmp_path):
    journal = Journal(tmp_path / "journal.db")
    for duration in (3, 40, 40, 9e9):
        journal.record("run.finished", outcome="exited", isolation="docker", duration_ms=duration)
    for name in ("here", "gone"):
        journal.record("egress.allowed", sandbox=name, bytes_up=5, bytes_down=7)
    text = render(counted(journal.counters(), ["my-rule"], ["here"])).decode()
    journal.close()
    assert {
        'stockade_run_duration_seconds_bucket{le="0.005"} 1.0',
        'stockade_run_duration_seconds_bucket{le="0.05"} 3.0',
        'stockade_run_duration_seconds_bucket{le="1800.0"} 3.0',
        "stockade_run_duration_seconds_count 4.0",
        'stockade_sandbox_egress_bytes_total{direction="down",sandbox="here"} 7.0',
        'stockade_blocks_total{reason="my-rule",source="policy"} 0.0',
    } <= set(text.splitlines())
    assert 'sandbox="gone"' not in text


def test_a_new_series_is_first_shown_at_its_start():
    debuts = Debuts({RUNS: 7}, now=0)
    assert debuts.show({RUNS: 8}, now=5) == {RUNS: 7}
    assert debuts.show({RUNS: 9, BYTES: 100}, now=15) == {RUNS: 9, BYTES: 0}
    assert debuts.show({RUNS: 9, BYTES: 100}, now=25) == {RUNS: 9, BYTES: 100}


def test_what_piled_up_long_before_the_first_scrape_is_no_surge():
    assert Debuts({RUNS: 0}, now=0).show({RUNS: 5000}, now=86400) == {RUNS: 5000}


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("127.0.0.2:0", ("127.0.0.2", 0)),
        ("[::1]:9477", ("::1", 9477)),
        (":9477", ("127.0.0.1", 9477)),
        (" 9477\n", ("127.0.0.1", 9477)),
    ],
)
def test_addresses(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize("text", ["localhost", "127.0.0.1:", "127.0.0.1:70000", "[::1", "http://127.0.0.1:9477"])
def test_bad_addresses(text):
    with pytest.raises(ValueError, match="HOST:PORT"):
        parse_address(text)
