import numpy as np
import pytest

from tinymsnmt.text.segments import halves, join, match_sentences, sentences

COMMON = {"Ein", "Er", "Sie", "The", "Il", "Mai"}.__contains__


@pytest.mark.parametrize(
    "text",
    [
        "Ein Hund. |Er rennt los. |Sie auch! |Wohin? |Nach Hause.",
        "Dr. Weber kommt am 3. Mai, z. B. Montag, mit Prof. Huber.",
        "See Fig. 3 of Smith et al. (2020), e.g. The U.S. Army, at 3.5 m.",
        "It began in 2019. |The end came later.",
        "Er sagt: „Ich komme.“ |„Gut“, sagt sie.",
        "Il dit « Je viens. » |Il part.",
        "„Wohin?“ fragte er.",
        "Ya llegó la noche. |¿Dónde estás?",
        "- Ein Hund rennt. |- Er bellt laut. |😀 Sie lachen.",
        "Er liest J.R.R. Tolkien bzw. Ein Buch.",
        "그는 간다. |Er 있다.",
        "你好。|他来了。|Really? |是的。",
        "वह आया। |वह गया।",
        "他来了。|“好。”|他走了。",
    ],
)
def test_where_sentences_end(text):
    assert sentences(text.replace("|", ""), COMMON) == text.split("|")


@pytest.mark.parametrize("seed", range(5))
def test_sentences_are_matched_though_each_language_joins_others(seed):
    rng = np.random.default_rng(seed)
    lengths, languages = rng.integers(30, 120, 60), []
    for missed, ratio in ((7, 1), (25, 1.3), (44, 0.8)):
        own = [
            f"{i} ".ljust(int(n * ratio * rng.uniform(0.9, 1.1)), "x") + " "
            for i, n in enumerate(lengths)
        ]
        own[missed : missed + 2] = [own[missed] + own[missed + 1]]
        languages.append(own)
    parts = match_sentences([[""], *languages])
    assert len(parts) == 57
    for empty, *texts in parts:
        assert (empty, len({tuple(text.split()[::2]) for text in texts})) == ("", 1)


def test_what_cannot_be_matched_is_one_part():
    assert match_sentences([["A. ", "B. ", "C. ", "D. ", "E."], ["F"]]) == [["A. B. C. D. E.", "F"]]


def test_halves_prefer_punctuation_then_a_space():
    first, second = halves(["one two three, four five six seven", "ab cd efgh", "甲乙丙丁", ""])
    assert first == ["one two three,", "ab cd", "甲乙", ""]
    assert second == ["four five six seven", "efgh", "丙丁", ""]


def test_scripts_with_no_spaces_are_joined_with_none():
    assert (join(["One.", "", "Two."]), join(["他来了。", "他走了。"])) == (
        "One. Two.",
        "他来了。他走了。",
    )
