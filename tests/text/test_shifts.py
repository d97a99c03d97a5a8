import re

import numpy as np
import pytest

from tinymsnmt.text.shifts import suspect_rows, warn_of_shifts


def lengths(rows=1500):
    """Of sentences, and of their translations."""
    rng = np.random.default_rng(0)
    own = rng.lognormal(4, 0.5, rows)
    return own.astype(int) + 1, (own * rng.lognormal(0, 0.15, rows)).astype(int) + 1


def rows_named(message):
    return [int(row.replace(",", "")) for row in re.findall(r"about row ([\d,]*\d)", message)]


@pytest.mark.parametrize(("start", "end"), [(0, 1500), (600, 1500), (300, 900)])
@pytest.mark.parametrize("shift", [1, -3, 40])
def test_both_ends_of_a_slip_are_found(start, end, shift):
    a, b = lengths()
    assert suspect_rows(a, b) is None
    b[start:end] = np.roll(b[start:end], shift)
    first, last = suspect_rows(a, b)
    assert (first, last) == pytest.approx((start, end), abs=110)
    assert 0 <= first < last < len(a)


def test_a_small_corpus_is_checked_too():
    a, b = lengths(60)
    assert (suspect_rows(a, b), suspect_rows(a, np.roll(b, 1))) == (None, (0, 59))


def test_a_stretch_of_equally_long_rows_is_no_slip():
    a, b = lengths()
    a[600:900], b[600:900] = 50, np.random.default_rng(0).integers(45, 55, 300)
    assert suspect_rows(a, b) is None


def test_too_few_rows_or_equal_lengths_prove_nothing():
    assert suspect_rows([3, 50, 4], [50, 4, 3]) is None
    assert suspect_rows([7] * 500, [9] * 500) is None


def test_the_warning_counts_empty_rows_too(capsys):
    a, b = (np.pad(each, (1000, 0)) for each in lengths())
    warn_of_shifts("t", ["de", "fr", "en"], [a, np.append(a[:1600], np.roll(a[1600:], 1)), b])
    (warning,) = capsys.readouterr().err.splitlines()
    assert "in t, fr and en may be shifted" in warning
    assert rows_named(warning) == [pytest.approx(1600, abs=110), 2500]


def test_corpus_align_warns_of_the_corpus_that_slipped(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = lengths()
    slipped = np.concatenate([a[:300], np.roll(a[300:900], 1), a[900:]])
    for name, sizes in {"a.en": b, "a.de": a, "b.en": b, "b.fr": slipped}.items():
        (tmp_path / name).write_text("".join("x" * size + "\n" for size in sizes))
    result = cli("corpus", "align", "a", "b", "--pivot", "en", "--out", "c")
    assert (result.status, "in b, fr and en may be shifted" in result.err) == (0, True)
    assert rows_named(result.err) == pytest.approx([300, 900], abs=110)
