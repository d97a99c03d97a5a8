import json
import time
from importlib.util import find_spec
from statistics import correlation, mean, stdev

import pytest
import sacrebleu

import tinymsnmt
from tests.helpers import (
    DEV,
    TEST,
    TRAIN,
    interrupt_at,
    job_of,
    quick_train,
    start,
    stop,
    write_corpus,
)
from tests.training.test_cluster import mpiexec, needs_mpi
from tinymsnmt import InputError, Translator
from tinymsnmt.cli.main import main
from tinymsnmt.study.jobs import Task, deal
from tinymsnmt.study.plan import Run, make_plan
from tinymsnmt.study.report import markdown
from tinymsnmt.study.results import Outcome, summarize
from tinymsnmt.study.schedule import part_done
from tinymsnmt.study.scores import Scorer
from tinymsnmt.study.significance import interval, p_value
from tinymsnmt.training.data import read_data
from tinymsnmt.training.validation import DevSet

THREE = {"source": ["de", "fr", "cs"], "target": "en"}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    data, flags = tmp_path_factory.mktemp("data"), []
    for name, rows in {
        "train": TRAIN,
        "dev": DEV[:4],
        "test": [*TEST, TEST[0] | {"fr": ""}],
    }.items():
        flags += [f"--{name}", str(write_corpus(data / name, rows))]
    flags += [
        "--source",
        "de",
        "fr",
        "--target",
        "en",
        "--preset",
        "tiny",
        "--batch-size",
        "16",
        "--steps",
        "60",
    ]
    return ["compare", *flags, "--threads", "2", "--device", "cpu"]


@pytest.fixture(scope="module")
def study(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    assert main([*command, "--out", str(out)]) == 0
    return out


def weights(out):
    return {path.parent.name: path.read_bytes() for path in out.glob("models/*/model.safetensors")}


def test_the_table_has_what_the_models_write(study, command, cli):
    results = json.loads((study / "results.json").read_text())
    de, fr, concat, multi, ensemble, fitted = results["systems"]
    assert results["test_rows"] == len(TEST)
    members = [study / "models" / name for name in ("de.seed1", "fr.seed1")]
    lines = cli("translate", *members, "--input", command[command.index("--test") + 1]).lines[:-1]
    assert (study / "translations/de+fr.ensemble.seed1.en").read_text().splitlines() == lines
    assert ensemble["bleu"] == sacrebleu.corpus_bleu(lines, [[r["en"] for r in TEST]]).score > 0
    assert concat["gain"] == concat["bleu"] - max(de["bleu"], fr["bleu"])
    assert ensemble["parameters"] == de["parameters"] + fr["parameters"] > multi["parameters"]
    assert (study / "results.md").read_text() == markdown(results)
    assert results["signature"] in markdown(results)
    assert (study / "curves.png").exists() == bool(find_spec("matplotlib"))
    assert [path.name for path in study.glob(".*")] == [".tinymsnmt-study"]
    assert concat["settings"]["steps"] == 60
    assert fitted["runs"][0]["weights"] == pytest.approx(
        Translator.load(*members).fit_weights(DEV[:4])
    )
    written = [
        study / f"translations/{name}.en"
        for name in (f"{concat['baseline']}.seed1", "de+fr.concat.seed1")
    ]
    scored = cli("score", "--json", "--ref", study / "translations/reference.en", *written)
    again = json.loads("".join(scored.lines))[1]
    assert (again["bleu"], again["p_value"]) == (concat["bleu"], concat["p_value"])


def test_its_models_are_those_of_train(study, tmp_path):
    quick_train(tmp_path, TRAIN, steps=60, batch_size=16, method="multi-encoder")
    ours = weights(study)["de+fr.multi-encoder.seed1"]
    assert ours == (tmp_path / "model.safetensors").read_bytes()


def test_a_second_call_trains_nothing_even_without_checkpoints(study, command, cli):
    (study / "models/de.seed1/checkpoint.safetensors").unlink()
    (study / "models/fr.seed1/log.jsonl").unlink()
    before = (study / "results.md").read_text()
    again = cli(*command, "--out", study)
    assert (again.status, again.err.count("finished"), "training" in again.err) == (0, 4, False)
    assert again.lines == before.splitlines()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dropout 0.3", "was 0.1 and is now 0.3"),
        ("--steps 30", "more than 30"),
        ("--source de", "at least two"),
        ("--combinations de+cs", "no language cs"),
        ("--combinations de+de", "twice"),
        ("--seeds 1 -1", "--seeds must be"),
        ("--seeds 1 2 --seed 3", "not both"),
        ("--source-dropout 2", "--source-dropout"),
        ("--test nowhere", "nowhere"),
        ("--baseline cs", "de+fr.concat"),
        ("--source " + " ".join(f"x{k}" for k in range(60)), "at most 16"),
    ],
)
def test_mistakes_stop_it_before_any_training(study, command, cli, flags, message):
    result = cli(*command, "--out", study, *flags.split())
    assert (result.status, message in result.err, "plan:" in result.err) == (2, True, False)


def test_other_data_and_other_peoples_files_are_refused(study, command, cli, tmp_path):
    other = write_corpus(tmp_path / "other", TRAIN[1:])
    assert "the de text of --train" in cli(*command, "--out", study, "--train", other).err
    (tmp_path / "models").mkdir()
    (tmp_path / "results.md").write_text("mine")
    assert "would be overwritten" in cli(*command, "--out", tmp_path).err


def test_a_vocabulary_too_small_for_concat_alone_is_found_first(command, cli, tmp_path):
    rows = [row | {"fr": row["fr"].upper()} for row in TRAIN]
    flags = ["--train", write_corpus(tmp_path / "upper", rows), "--vocab-size", 50]
    result = cli(*command, "--out", tmp_path / "out", *flags)
    assert ("smallest size" in result.err, "plan:" in result.err) == (True, False)


def test_failed_runs_are_named(command, cli, tmp_path):
    result = cli(*command, "--out", tmp_path, "--learning-rate", 1e6, "--methods", "ensemble")
    assert result.status == 2
    assert "\n  de.seed1: training diverged" in result.err
    assert "\n  fr.seed1: training diverged" in result.err


@pytest.mark.parametrize(("name", "times"), [("SIGINT", 1), ("SIGKILL", 1), ("SIGINT", 2)])
def test_when_it_is_stopped_its_runs_stop_too(command, tmp_path, name, times):
    arguments = [*command, "--out", str(tmp_path), "--methods", "ensemble"]
    with start(*arguments, "--steps", 100_000, "--patience", 0, "--log-every", 1) as process:
        started = 0
        while started < 2:
            line = process.stderr.readline()
            assert line
            started += "epoch 1.0" in line
        said = stop(process, name, times)
    if times == 2:
        assert process.returncode == 130
        return
    for _ in range(600):
        if not list(tmp_path.glob("models/*/.lock")):
            break
        time.sleep(0.1)
    assert not list(tmp_path.glob("models/*/.lock"))
    assert len(list(tmp_path.glob("models/*/checkpoint.safetensors"))) == 2
    if name == "SIGINT":
        assert (process.returncode, said.count("saved at step")) == (130, 2)
        assert main([*arguments, "--steps", "150"]) == 0


def test_ctrl_c_while_its_runs_start_ends_it_quietly(command, tmp_path):
    with start(*command, "--out", tmp_path, "--steps", 100_000, "--patience", 0) as process:
        assert any("plan:" in line for line in process.stderr)
        said = stop(process, "SIGINT")
    assert (process.returncode, "Traceback" in said) == (130, False)


@needs_mpi
def test_ranks_share_the_runs_and_get_the_same_models(study, command, tmp_path):
    result = mpiexec(None, *command, "--out", tmp_path, "--threads", 1, "--method", "concat")
    assert result.returncode == 0, result.stderr
    assert (result.stdout.count("# Translation"), result.stderr.count("kept step")) == (1, 3)
    assert "2 at a time" in result.stderr
    assert len(weights(tmp_path)) == 3
    assert weights(tmp_path).items() < weights(study).items()
    mistake = mpiexec(None, *command, "--out", tmp_path, "--source", "de")
    assert (mistake.returncode, mistake.stderr.count("error:")) == (2, 1)


def test_the_default_plan_is_each_source_each_pair_and_all():
    plan = make_plan(THREE | {"seeds": [1, 2, 1], "source_dropout": 0.25})
    assert (len(plan.variants), len(plan.runs)) == (3 + 4 * 4, 2 * (3 + 4 * 2))
    for run, settings in plan.runs.items():
        assert settings.source_dropout == 0.25 * (len(settings.source) > 1)
        assert (tuple(settings.source), settings.seed) == (run.variant.sources, run.seed)
    chosen = make_plan(
        THREE | {"combinations": ["FR+de"], "methods": ["concat"], "preset": "paper"}
    )
    steps = {run.variant.name: settings.steps for run, settings in chosen.runs.items()}
    assert steps == {"de": 10_000, "fr": 10_000, "cs": 10_000, "fr+de.concat": 15_000}
    with pytest.raises(InputError, match="--methods takes"):
        make_plan(THREE | {"methods": ["vote"]})


def done(folder, **options):
    job = job_of(folder, **options)
    return part_done(job, read_data(job))


def test_a_run_that_lost_patience_is_finished_even_without_its_checkpoint(tmp_path):
    options = {"steps": 50, "validate_every": 1, "learning_rate": 1e-12, "patience": 2}
    quick_train(tmp_path, **options)
    assert done(tmp_path, **options) == 1
    assert done(tmp_path, **options | {"patience": 9}) == 3 / 50
    (tmp_path / "checkpoint.safetensors").unlink()
    assert done(tmp_path, **options) == 1


def test_a_stopped_run_whose_sources_alone_still_improve_is_not_finished(tmp_path, monkeypatch):
    def scores(step):
        plain = {"dev_bleu": -step, "dev_loss": 1, "dev_accuracy": 0}
        return plain | {"by_language": {"de": plain | {"dev_bleu": 5 * step}}}

    options = {"steps": 50, "validate_every": 1, "source_dropout": 0.5, "patience": 2}
    steps = interrupt_at(monkeypatch, 4)
    monkeypatch.setattr(DevSet, "scores", lambda _: scores(steps[-1]))
    with pytest.raises(KeyboardInterrupt):
        quick_train(tmp_path, **options)
    assert done(tmp_path, **options) == 4 / 50


def test_from_python_it_is_data_and_shows_the_rows_that_each_system_had(tmp_path):
    rows = [*TRAIN[:90], *(row | {"fr": ""} for row in TRAIN[90:100])]
    options = {"source": ["de", "fr"], "target": "en", "preset": "tiny", "steps": 30, "threads": 2}
    options |= {"methods": ["ensemble"], "combiner": "hierarchical", "out": tmp_path}
    study = tinymsnmt.compare(rows, DEV[:4], TEST, baseline="de+fr.ensemble", **options)
    assert [(line["name"], line["training_rows"]) for line in study] == [
        *[("de", [100]), ("fr", [90]), ("de+fr.ensemble", [100, 90]), ("de+fr.hierarchical", [90])]
    ]
    assert str(study) in markdown(study.results)
    assert "100 / 90" in str(study) and "not all train on the same rows" in markdown(study.results)
    assert study._repr_html_().count("<tr>") == 5
    assert study[0]["gain"] == study[0]["bleu"] - study[2]["bleu"]
    assert study[0]["p_value"] == study.p_value("de", "de+fr.ensemble")
    before = weights(tmp_path)
    tinymsnmt.compare(rows, DEV[:4], TEST, overwrite=True, dropout=0, **options)
    assert not weights(tmp_path).items() & before.items()


def test_long_jobs_are_dealt_first_and_evenly():
    hands = deal([Task("", work, None) for work in (1, 5, 2, 3, 1)], 2)
    assert [[task.work for task in hand] for hand in hands] == [[5, 1], [3, 2, 1]]


def test_spread_p_and_correlation_over_seeds(models, tmp_path):
    plan = make_plan(THREE | {"seeds": [1, 2], "methods": ["concat"]})
    references = [row["en"] for row in TEST]
    runs = [Run(variant, seed) for variant in plan.variants for seed in plan.seeds]
    scorer, outcomes = Scorer([references], "13a"), {variant: [] for variant in plan.variants}
    for k, run in enumerate(runs):
        lines = references[: k + 2] + ["wrong"] * (18 - k)
        outcomes[run.variant].append(Outcome(*scorer.score(lines), [models.de]))
    rows = [row | {"cs": row["de"][::2]} for row in DEV]
    jobs = dict.fromkeys(runs, job_of(models.de, resume=True, source="de"))
    results = summarize(plan, jobs, outcomes, read_data(job_of(tmp_path, rows, rows, **THREE)))
    results |= {"test_twins": 0, "test_is_dev": False}

    de_fr, flat = results["systems"][3], [each for own in outcomes.values() for each in own]
    scores, counts = [each.score.bleu for each in flat], [each.counts for each in flat]
    assert de_fr["bleu_spread"] == stdev(scores[6:8])
    assert (de_fr["baseline"], de_fr["gain"]) == ("fr", mean(scores[6:8]) - mean(scores[2:4]))
    for metric, prefix in (("bleu", ""), ("chrf", "chrf_")):
        theirs, ours = ([each[metric] for each in counts[k : k + 2]] for k in (2, 6))
        assert de_fr[f"{prefix}p_value"] == p_value(theirs, ours)
        assert de_fr[f"{prefix}interval"] == list(interval(ours))
        assert "{:.1f}-{:.1f}".format(*interval(ours)) in markdown(results)
    assert de_fr["chrf_gain"] == de_fr["chrf"] - results["systems"][1]["chrf"] > 0
    alike = [results["similarity"][a][b] for a, b in (("de", "fr"), ("de", "cs"), ("fr", "cs"))]
    gains = [system["gain"] for system in results["systems"][3:6]]
    assert results["correlations"]["concat"]["source_similarity"] == correlation(alike, gains)
    assert "±" in markdown(results)
    assert "Pearson" in markdown(results)


def test_a_transformer_can_be_one_of_its_systems_and_it_can_be_repeated(tmp_path):
    options = {"source": "de", "target": "en", "preset": "tiny", "steps": 1, "hidden_size": 8}
    options |= {"network": tinymsnmt.models.Transformer, "out": tmp_path}
    for _ in range(2):
        study = tinymsnmt.compare(TRAIN[:50], DEV[:2], TEST[:2], **options)
    assert [line["settings"]["arch"] for line in study] == ["lstm", "transformer"]
