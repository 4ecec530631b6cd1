"""Durations and sizes: every usual spelling gives one value, and doubtful ones are refused."""

import subprocess
import sys
from datetime import timedelta

import pytest

from stockade.errors import InvalidInput
from stockade.spec.units import format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (300, [300, 300.0, "300", "5m", "5 min", " 5 Minutes ", "5\u00a0min", timedelta(minutes=5)]),
        (5400, ["1h30m", "1h 30m", "1.5h", "90m", "1 hour 30 minutes"]),
        (0.25, ["250ms", ".25", "0.25s"]),
        (8 * 86400, ["8d", "1w1d"]),
        (10, ["010"]),
        (0, ["0", "0s"]),
    ],
)
def test_durations(seconds, spellings):
    assert [parse_duration(spelling) for spelling in spellings] == [seconds] * len(spellings)


@pytest.mark.parametrize(
    ("size", "spellings"),
    [
        (512 << 20, ["512m", "512M", "512MB", "512Mi", "512 MiB", "0.5g", 536870912, 536870912.0]),
        (1 << 30, ["1g", "1024m", "1073741824", "1.073741824e+09"]),
        (100, [100, "100b", "100 bytes"]),
    ],
)
def test_sizes(size, spellings):
    assert [parse_size(spelling) for spelling in spellings] == [size] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "value", "cause"),
    [
        (parse_duration, "1M", "minutes or months"),
        (parse_duration, "1,5h", "ambiguous"),
        (parse_duration, "1h30", "without a unit"),
        (parse_duration, "1 000", "without a unit"),
        (parse_duration, "1:30", "not a duration"),
        (parse_duration, "5m5m", "not a duration"),
        (parse_duration, "3 months", "not a duration"),
        (parse_duration, "1e999", "100 years"),
        (parse_duration, timedelta(seconds=-1), "negative"),
        (parse_size, "1,5g", "ambiguous"),
        (parse_size, "1.5", "whole number of bytes"),
        (parse_size, "1g512m", "not a size"),
        (parse_size, "1.2.3g", "not a size"),
        (parse_size, "1e999", "more than"),
        (parse_size, -1, "negative"),
    ],
)
def test_doubtful_values_name_their_cause(parse, value, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse(value)


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
def test_other_values_are_refused(parse):
    for value in ["", "m", True, None, [1], float("nan"), float("inf"), 10**5000, "1" * 10**6 + "!"]:
        with pytest.raises(InvalidInput, match="Write it like"):
            parse(value)


def test_formats():
    durations = {
        0: "0s",
        0.25: "250ms",
        1.5: "1.5s",
        59.9999: "1m",
        5400: "1h30m",
        90061: "1d1h1m1s",
        -5: "-5s",
    }
    assert {seconds: format_duration(seconds) for seconds in durations} == durations
    sizes = {0: "0b", 1000: "1000b", 512 << 20: "512m", 1536 << 20: "1.5g", 1025: "1k"}
    assert {size: format_size(size) for size in sizes} == sizes


def test_units_do_not_import_pydantic():
    code = "import sys, stockade.spec.units; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
