import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.helpers import contents
from tinymsnmt.cli import download


@pytest.fixture
def pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.de").write_text("Danke.\nHund\nDanke!\nKatze\n\n")
    (tmp_path / "a.en").write_text("Thank you.\nDog\nThank you.\nCat\nBird\n")
    (tmp_path / "b.fr").write_text("Oiseau\nMerci.\nChien\nMerci !\n")
    (tmp_path / "b.en").write_text("Bird\nThank you.\nDog \nThank you.\n")
    (tmp_path / "b.csv").write_text("id,EN-US,fr\n1,Thank you.,Merci.\n2,Dog,Chien\n")


@pytest.mark.parametrize("corpora", ["a b", "a b.csv", "de=a.de en=a.en en=b.en fr=b.fr"])
def test_align_keeps_each_shared_pivot_once(cli, pairs, corpora):
    command = ["corpus", "align", *corpora.split(), "--pivot", "en", "--out", "new/c"]
    report = cli(*command).err
    assert "5 rows, of which 1 have an empty cell and 1 repeat" in report
    assert "kept 2 rows" in report
    joined = cli("corpus", "concat", "new/c", "--source", "fr", "de", "en").lines
    assert joined == ["Merci. Danke. Thank you.", "Chien Hund Dog"]
    assert "already exists" in cli(*command).err


def test_align_can_keep_incomplete_rows(cli, pairs, tmp_path):
    cli("corpus", "align", "a", "b", "--pivot", "en", "--out", "c", "--keep-incomplete")
    assert (tmp_path / "c.fr").read_text() == "Merci.\nChien\n\nOiseau\n"
    assert cli("corpus", "concat", "c").lines[2:] == ["Katze Cat", "Bird Oiseau"]


@pytest.mark.parametrize("first", ["-", "id"])
def test_align_takes_columns_for_each_table(cli, pairs, tmp_path, first):
    (tmp_path / "x.tsv").write_text("7\tThe cat\tDie Katze\n")
    (tmp_path / "y.tsv").write_text("9\tLe chat\tThe cat\n")
    command = f"corpus align x.tsv y.tsv --pivot en --out c --columns {first} en de".split()
    assert "--columns - en de --columns - en fr" in cli(*command).err
    assert cli(*command, "--columns", first, "fr", "en").status == 0
    assert cli("corpus", "concat", "c").lines == ["Die Katze The cat Le chat"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a b --pivot en --columns en --columns en --columns en", "each of the 2"),
        ("a --pivot en", "at least two"),
        ("a b --pivot de", "corpus 2 has no language de"),
        ("b b.csv --pivot en", "languages of its own"),
        ("de=a.de fr=b.fr en=a.en en=b.en --pivot en", "in pairs"),
        ("a en=b.fr fr=b.en --pivot en", "no en sentence is in every corpus"),
    ],
)
def test_align_explains_mistakes(cli, pairs, arguments, message):
    result = cli("corpus", "align", *arguments.split(), "--out", "c")
    assert result.status == 2
    assert message in result.err


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback with two files, which stand in for Multi30k's."""
    files = {"train.de.gz": b"eins", "train.en.gz": b"one"}
    (tmp_path / "served").mkdir()
    for name, content in files.items():
        (tmp_path / "served" / name).write_bytes(content)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.setattr(download, "SHA256", checksums)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_get_fetches_checks_and_credits(cli, mirror, tmp_path):
    command = ["corpus", "get", "multi30k", "--out", tmp_path / "data", "--mirror", mirror]
    english = tmp_path / "served/train.en.gz"
    english.unlink()
    assert "404" in cli(*command).err
    english.write_bytes(b"on")
    assert "wrong checksum" in cli(*command).err
    assert contents(tmp_path / "data") == {"train.de.gz": b"eins"}

    english.write_bytes(b"one")
    result = cli(*command)
    assert result.status == 0
    assert "non-commercial" in result.err
    assert "Elliott" in result.err
    assert "train.de.gz" not in result.err  # the server's log: it was not fetched again
    assert contents(tmp_path / "data") == contents(tmp_path / "served")

    (tmp_path / "data/train.de.gz").write_bytes(b"my own")
    assert cli(*command).status == 2
    assert (tmp_path / "data/train.de.gz").read_bytes() == b"my own"


def test_get_gives_up_on_a_silent_server(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = cli("corpus", "get", "multi30k", "--out", tmp_path, "--mirror", url)
    assert result.status == 2
    assert "timed out" in result.err
    assert not contents(tmp_path)
