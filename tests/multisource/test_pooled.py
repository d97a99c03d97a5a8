import pytest

from tests.helpers import DEV, TEST, TRAIN, quick_train, read_log, write_corpus
from tinymsnmt import InputError, Translator
from tinymsnmt.training.validation import bleu


def only(language, rows):
    return [{language: row[language], "en": row["en"]} for row in rows]


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    """A Transformer, on bilingual corpora of different sizes."""
    corpora = [only("de", TRAIN[:250]), only("fr", TRAIN[250:])]
    options = {"method": "pooled", "arch": "transformer", "steps": 300, "validate_every": 300}
    return quick_train(tmp_path_factory.mktemp("pooled"), corpora, DEV, batch_size=16, **options)


def test_it_learns_each_language_and_is_scored_on_each(pooled):
    last = read_log(pooled)[-1]
    scores = [last["by_language"][language]["dev_bleu"] for language in ("de", "fr")]
    assert min(scores) > 30
    assert last["dev_bleu"] == pytest.approx(sum(scores) / 2)
    german = Translator.load(pooled, source=["de"]).translate(DEV, beam=1)
    assert bleu(german, [row["en"] for row in DEV], "en") == scores[0]


def test_with_several_sources_it_is_an_ensemble_with_itself(pooled, capsys):
    alone = [Translator.load(pooled, source=[name]).rescore(TEST) for name in ("de", "fr")]
    assert capsys.readouterr().err == ""
    both = Translator.load(pooled, average="logprobs")
    assert both.rescore(TEST) == pytest.approx([sum(x) / 2 for x in zip(*alone, strict=True)], 1e-4)
    assert both.rescore(only("fr", TEST)) == pytest.approx(alone[1], 1e-4)
    assert [source.language for source in both.attention(TEST[:1])[0].sources] == ["de", "fr"]
    with pytest.raises(InputError, match="no language de"):
        both.translate([{"cs": "Pes"}])


def test_it_counts_as_one_member_beside_an_lstm(pooled, models):
    alone = [Translator.load(m, average="logprobs").rescore(TEST) for m in (pooled, models.de)]
    together = Translator.load(pooled, models.de, average="logprobs").rescore(TEST)
    assert together == pytest.approx([sum(x) / 2 for x in zip(*alone, strict=True)], 1e-4)


@pytest.mark.parametrize(
    ("corpora", "kept"),
    [("a b", 30), ("de=a.de en=a.en fr=b.fr en=b.en", 30), ("train", 800), ("a train", 820)],
)
def test_the_command_takes_several_corpora(
    cli, train_command, tmp_path, monkeypatch, corpora, kept
):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "a", only("de", TRAIN[:20]))
    write_corpus(tmp_path / "b", only("fr", TRAIN[20:30]))
    command = [*train_command, "--method", "pooled", "--steps", 1, "--threads", 1]
    assert "no fr text" in cli(*command, "--train", "a").err
    assert f"rows: {kept} kept" in cli(*command, "--train", *corpora.split()).err
    assert len(cli("translate", "run", "--input", "b", "--beam", 1).lines) == 10
