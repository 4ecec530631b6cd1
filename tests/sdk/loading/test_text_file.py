"""Text files as editors save them, and as 0.1.0 read them."""

import hashlib
import json
import shutil
import subprocess
from contextlib import suppress

import pytest

from stockade.errors import InvalidInput
from stockade.host.engine_address import engine_url
from stockade.loading.certificates import read_authorities
from stockade.loading.documents import load_document
from stockade.loading.dotenv_file import read_dotenv
from stockade.loading.text_file import MAX_FILE_BYTES, read_docker_text, read_text
from stockade.spec.sandbox import SandboxSpec
from tests.support.certificates import Authority
from tests.support.deployments import CHECKOUT
from tests.support.needs import need
from tests.support.release import RELEASE


def saved(text):
    """The text in every encoding, with and without a byte-order mark, and with every line end."""
    return [
        (mark + text.replace("\n", newline)).encode(encoding)
        for mark in ("", "\ufeff")
        for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
        for newline in ("\n", "\r\n", "\r")
    ]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "file"


def test_every_encoding_and_line_end_gives_the_same(file):
    for data in saved("# Zoë's\nenv:\n  A: |\n    é\n    b\n"):
        file.write_bytes(data)
        assert load_document(file, SandboxSpec).env == {"A": "é\nb\n"}
    for data in saved('A="é\nb"\nB=c\n'):
        file.write_bytes(data)
        assert read_dotenv(file) == {"A": "é\nb", "B": "c"}


def test_it_reads_what_the_first_release_read(file):
    git = ["git", "-c", "safe.directory=*", "-C", CHECKOUT, "show", f"{RELEASE}:sdk/stockade/text_file.py"]
    source = shutil.which("git") and subprocess.run(git, capture_output=True, text=True).stdout
    need(source, f"git, and commit {RELEASE} in the checkout's history")
    released = {}
    exec(source.replace("stockade.units", "stockade.spec.units"), released)

    texts = ["", "a", "\n", "é: 1\n", "a\u4e00\n", "\u4e00: \U0001f600\n", "a\n\ufeffb\n", "a\ufffd\n"]
    whole = [data for text in texts for data in saved(text)]
    damaged = [changed for data in whole for changed in (data[:-1], data + b"\xe9", data + b"b\n")]
    readings = {}
    for data in {*whole, *damaged, b"#" * MAX_FILE_BYTES}:
        file.write_bytes(data)
        with suppress(InvalidInput):
            readings[data] = released["read_text"](file)
    assert len(readings) > 200
    for data, text in readings.items():
        file.write_bytes(data)
        assert read_text(file) == text, data[:40]


def test_a_bundle_may_have_latin_1_comments(file, tmp_path):
    pem = Authority(tmp_path).pem
    file.write_text(f"# Zoë's\n{pem}", encoding="latin-1")
    assert read_authorities(str(file)) == f"# Zo\ufffd's\n{pem}"


def test_dockers_files_keep_bytes_that_are_not_utf_8(file):
    file.write_bytes(b"# Zo\xeb\n")
    assert read_docker_text(file).encode(errors="surrogateescape") == b"# Zo\xeb\n"


def test_dockers_settings_are_read_however_they_are_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"one").hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    both = {"currentContext": "one", "Endpoints": {"docker": {"Host": "ssh://builder.test"}}, "note": "Zoë"}
    text = json.dumps(both, indent=1, ensure_ascii=False)
    for data in [*saved(text), text.encode("latin-1"), text.encode() + b" " * MAX_FILE_BYTES]:
        meta.write_bytes(data)
        (tmp_path / "config.json").write_bytes(data)
        assert engine_url() == "ssh://builder.test", data[:40]
