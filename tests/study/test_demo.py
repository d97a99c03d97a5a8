import re
import shlex
import sys

from tinymsnmt.messages import quoted
from tinymsnmt.study import demo
from tinymsnmt.text.toy_corpus import generate


def test_two_sources_beat_either_alone(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "HELD_OUT_ROWS", 50)
    monkeypatch.setattr(demo, "EPOCHS", 3)
    result = cli("demo", "--out", tmp_path, "--device", "cpu")
    report = "\n".join(result.lines)
    scores = [float(score) for score in re.findall(r" (\d+\.\d)$", report, re.M)]
    assert result.status == 0
    assert len(scores) == 5
    assert min(scores[2:]) > max(scores[:2])
    assert "generated" in report
    words = shlex.split(result.lines[-1], posix=sys.platform != "win32")
    suggested = [word.strip('"') for word in words]
    assert len(cli(*suggested[suggested.index("translate") :]).lines) == 50
    assert len(result.err.splitlines()) == 1
    assert "not an empty folder" in cli("demo", "--out", tmp_path).err


def test_the_grammar_never_repeats_a_source_and_gets_agreement_right():
    rows = generate(3400)
    assert len({row["de"] for row in rows}) == len({row["fr"] for row in rows}) == 3400
    text = "\n".join(" | ".join(row.values()) for row in rows)
    for right in ["son horloge", "sa petite horloge", "l'escargot", "an avocado", "ihren Anwalt"]:
        assert right in text
    for right in ["ein kleines Buch", "das kleine Buch", "den hübschen Hund", "seine Uhr"]:
        assert right in text
    assert not re.search(r"\b(le|la|sa) (avocat|escargot|horloge)|\ba avocado|  ", text)


def test_a_printed_path_can_be_pasted_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    paths = [r"C:\demo\de+fr", r"C:\My Files\demo", r"C:\R&D"]
    assert list(map(quoted, paths)) == [r"C:\demo\de+fr", r'"C:\My Files\demo"', r'"C:\R&D"']
