import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.helpers import COMMAND, TEST, contents, run, write_corpus
from tinymsnmt import Translator
from tinymsnmt.cli.streaming import chunks
from tinymsnmt.files import replacing
from tinymsnmt.text.corpus import Corpus

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "my test, 1", TEST)


def test_translate_and_rescore_equal_the_python_api(cli, models, corpus, tmp_path):
    translator, ensemble = Translator.load(models.de, models.fr), [models.de, models.fr]
    assert cli("translate", *ensemble, "--input", corpus).lines == translator.translate(TEST)
    scores = cli("rescore", *ensemble, "--input", corpus).lines
    assert list(map(float, scores)) == pytest.approx(translator.rescore(TEST), abs=1e-4)

    flags = ["--json", "--nbest", 3, "--output", tmp_path / "out"]
    assert cli("translate", *ensemble, "--input", corpus, *flags).lines == []
    records = list(map(json.loads, (tmp_path / "out").read_text().splitlines()))
    assert [record["text"] for record in records] == translator.translate(TEST)
    for record in records:
        nbest = record.pop("nbest")
        assert (len(nbest), nbest[0], list(record)) == (3, record, ["text", "score"])


def test_standard_input_keeps_empty_lines_and_tabs(models):
    de = TEST[0]["de"]
    result = run("translate", models.de, input=f"{de}\n\n \n{de.replace(' ', chr(9))}".encode())
    text = Translator.load(models.de).translate([de])[0]
    assert (result.stdout.decode().splitlines(), result.stderr) == ([text, "", "", text], b"")


def test_standard_input_follows_source_and_stops_at_a_bad_row(models):
    lines = f"{TEST[0]['fr']}\t{TEST[0]['de']}\nno tab\n"
    result = run("translate", models.concat, "--source", "fr", "de", input=lines.encode())
    assert result.stdout.decode().splitlines() == Translator.load(models.concat).translate(TEST[:1])
    assert result.returncode == 2
    assert b"line 2: 1 cell for 2" in result.stderr


def test_an_open_pipe_is_answered_at_once_and_a_closed_reader_ends_it_quietly(models):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "translate", models.de], bufsize=0, **pipes) as process:
        for row in TEST[:2]:
            process.stdin.write(row["de"].encode() + b"\n")
            assert process.stdout.readline().startswith(b"The")
        process.stdout.close()
        process.stdin.write(b"Das Kind\n")
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@posix_only
def test_process_substitution_in_an_ascii_locale(models, corpus):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    script = """set -e; "$0" -m tinymsnmt translate "$1" --input de=<(cat "$2.de") | head -1
        "$0" -m tinymsnmt corpus concat de=<(gzip -c "$2.de")"""
    command = ["bash", "-c", script, sys.executable, models.de, corpus]
    result = subprocess.run(command, env=ascii_only, capture_output=True, check=True)
    first, *german = result.stdout.decode().splitlines()
    assert [first] == Translator.load(models.de).translate(TEST[:1])
    assert (german, result.stderr) == ([row["de"] for row in TEST], b"")


def test_translate_imports_only_what_it_needs(models):
    code = "import sys; from tinymsnmt.cli.main import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "translate", models.de]
    modules = subprocess.run(command, input="", text=True, capture_output=True, check=True).stdout
    assert "tinymsnmt.decoding" in modules.split()
    assert not {"sacrebleu", "tqdm", "tinymsnmt.training"} & set(modules.split())


def test_an_endless_input_is_read_only_a_little_ahead():
    read = []
    rows = (read.append(n) or [str(n)] for n in range(10**9))
    pieces = chunks(Corpus(["de"], rows), 50)
    taken = [row for _ in range(5) for row in next(pieces)]
    assert taken == [[str(n)] for n in range(len(taken))]
    assert len(read) <= len(taken) + 52


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--beam 0", "--beam must be"),
        ("--beam 1000000", "at most 1,000"),
        ("--max-output 0", "--max-output"),
        ("--bean 3", "Did you mean --beam?"),
        ("--beam 2 --nbest 3", "--beam 3"),
        ("--batch-size 0", "--batch-size"),
        ("--length-penalty nan", "--length-penalty"),
        ("--threads -1", "--threads"),
        ("--weights 1", "2 numbers"),
        ("--weights 0 0", "not all 0"),
        ("--weights 1 -1", "at least 0"),
        ("--source de fr cs", "no language cs"),
        ("--source de", "reads fr"),
        ("--output nowhere/out", "nowhere"),
    ],
)
def test_a_mistake_is_named_before_any_output(cli, models, corpus, flags, message):
    result = cli("translate", models.de, models.fr, "--input", corpus, *flags.split())
    assert (result.status, result.lines) == (2, [])
    assert message in result.err


def test_an_error_late_in_a_file_comes_first_and_harms_no_file(cli, models, corpus, tmp_path):
    de, out = tmp_path / f"{corpus.name}.de", tmp_path / "out"
    for own in (de, de.with_suffix(".en")):
        assert "input corpus" in cli("translate", models.de, "--input", corpus, "--output", own).err
    assert "looks like en" in cli("translate", models.de, "--input", de.with_suffix(".en")).err
    de.write_bytes(de.read_bytes() + b"one more\n")
    out.write_text("earlier work")
    for output in ([], ["--output", out]):
        result = cli("translate", models.concat, "--input", corpus, *output)
        assert (result.status, result.lines) == (2, [])
    assert out.read_text() == "earlier work"


def test_first_mistakes_get_their_remedy(cli, models, corpus):
    assert "Put MODEL first" in cli("translate", "--input", corpus, models.de).err
    sentence = "Ein Hund." if sys.platform == "win32" else "'Ein Hund.'"  # cmd.exe echoes quotes
    assert f"echo {sentence} | tinymsnmt translate" in cli("translate", models.de, "Ein Hund.").err
    assert "echo Hund | tinymsnmt translate" in cli("translate", models.de, "Hund").err


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    with replacing(tmp_path / "out") as first, open(first, "w") as file:
        file.write("a" * 10_000)
        with replacing(tmp_path / "out") as second:
            second.write_text("b")
        assert (tmp_path / "out").read_text() == "b"
    assert contents(tmp_path) == {"out": b"a" * 10_000}


@posix_only
def test_sigterm_leaves_nothing_behind(models, tmp_path):
    command = [*COMMAND, "translate", models.de, "--output", tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while process.poll() is None and not any(tmp_path.glob(".*/out")):
            time.sleep(0.01)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert contents(tmp_path) == {}


@posix_only
def test_a_closed_standard_output_is_an_error(models, corpus):
    command = ["sh", "-c", '"$@" >&-', "sh", *COMMAND, "translate", models.de, "--input", corpus]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "standard output is closed" in result.stderr) == (2, True)


def test_escape_codes_in_names_stay_text(cli, models, tmp_path):
    (table := tmp_path / "a.tsv").write_text("fr\tcs\t\x1b[2J\nx\ty\tz\n")
    for arguments in (["--input", table], ["--input", "\x1b[2J"], ["--\x1b[2J"]):
        said = cli("translate", models.de, *arguments).err
        assert ("\\x1b[2J" in said, "\x1b" in said) == (True, False)


def test_a_target_too_long_to_rescore_is_named_by_its_row(cli, models, tmp_path):
    corpus = write_corpus(tmp_path / "a", [*TEST, TEST[0] | {"en": "clock " * 3000}])
    assert "row 21: its target has over 2,000" in cli("rescore", models.de, "--input", corpus).err
