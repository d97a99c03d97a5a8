"""The commands and their flags. A flag that is not given is left to the Python API's default."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from tinymsnmt import __version__
from tinymsnmt.messages import closest, printable
from tinymsnmt.multisource.ensemble import AVERAGES
from tinymsnmt.settings import FIELDS, flag

_CORPUS = (
    "A CORPUS is a prefix (data/train for data/train.de, data/train.en.gz, ...), named files "
    "(de=a.txt en=b.txt), or one .tsv, .csv, .jsonl, .json or .tmx file."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.endswith("required: MODEL"):
            message += ". Put MODEL first: a flag such as --input takes all the words after it"
        super().error(printable(message))


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """The command's name and flags."""
    flags, unknown = _build_parser().parse_known_args(arguments)
    parser = vars(flags).pop("parser")
    if unknown:
        name = unknown[0].lstrip("-").partition("=")[0].replace("-", "_")
        known = [action.dest for action in parser._actions if action.option_strings]
        if name in FIELDS and "config" in known and name not in known:
            advice = f"{name} has no flag. Put it in a --config file"
        elif unknown[0].startswith("-") and (close := closest(name, known)):
            advice = f"Did you mean {flag(close)}?"
        else:
            advice = "Put a MODEL or CORPUS before the flags, and see --help"
        parser.error(f"unrecognized arguments: {' '.join(unknown)}. {advice}")
    return vars(flags)


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "tinymsnmt", description="Translate from several languages at once.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = _command(commands, "demo", "show the idea on a generated corpus, in about a minute")
    demo.add_argument("--out", metavar="DIR", help="for the corpus and models (default: a new one)")
    _add_hardware(demo)
    _add_train(_command(commands, "train", "train a model", reads=True))
    _add_translate(_command(commands, "translate", "translate, a line for each row", reads=True))
    rescore = _command(commands, "rescore", "print each target's log-probability", reads=True)
    rescore.add_argument("--input", nargs="+", metavar="CORPUS", required=True)
    _add_models(rescore)
    _add_score(_command(commands, "score", "give BLEU, chrF and significance"))
    _add_compare(_command(commands, "compare", "train and score every method", reads=True))
    _add_attention(_command(commands, "attention", "draw where a model looks", reads=True))
    dictionary = _command(commands, "dictionary", "list words by their attention", reads=True)
    dictionary.add_argument("--input", nargs="+", metavar="CORPUS", required=True)
    _add_models(dictionary)
    _add_device(_command(commands, "gradcheck", "check every backward pass numerically"), "cpu")
    corpus = commands.add_parser("corpus", help="fetch, align, concatenate or measure corpora")
    _add_corpus(corpus.add_subparsers(required=True, metavar="ACTION"))
    return parser


def _command(commands: Any, name: str, summary: str, reads: bool = False) -> Any:
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}. {_CORPUS * reads}",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,  # or each new flag would break some abbreviation
    )
    parser.set_defaults(command=name, parser=parser)
    if reads:
        add = parser.add_argument_group("reading a CORPUS").add_argument
        add("--encoding", metavar="NAME", help="default: UTF-8, or what a byte-order mark says")
        _add_columns(add, each=name == "align")
    return parser


def _add_columns(add: Any, each: bool = False) -> None:
    meaning = "the columns of a table with no header; - skips one"
    meaning += "; repeat it for each CORPUS" * each
    add("--columns", nargs="+", action="append" if each else "store", metavar="LANG", help=meaning)


def _add_device(parser: Any, default: str = "auto") -> None:
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], help=f"default: {default}")


def _add_hardware(parser: Any) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="cores to use (default: all)")
    _add_device(parser)


def _add_network(parser: Any, meaning: str) -> None:
    parser.add_argument("--network", action="append", metavar="MODULE:CLASS", help=meaning)


def _add_train(parser: Any) -> None:
    _add_run(parser, "the model folder")
    _add_network(parser, "a model class of your own")
    parser.add_argument("--init", nargs="+", metavar="MODEL", help="start from trained weights")


def _add_run(parser: Any, out: str) -> None:
    add = parser.add_argument_group("needed, here or in --config").add_argument
    add("--train", nargs="+", metavar="CORPUS", help="train --method pooled takes several")
    add("--source", nargs="+", metavar="LANG")
    add("--target", metavar="LANG")
    add("--out", metavar="DIR", help=out)

    add = parser.add_argument_group("settings; the preset gives the defaults").add_argument
    for name, rule in FIELDS.items():
        if rule.get("help") and "choices" in rule:
            add(flag(name), choices=rule["choices"], help=rule["help"])
        elif rule.get("help"):
            metavar = "N" if rule["type"] is int else "X"
            add(flag(name), type=rule["type"], metavar=metavar, help=rule["help"])

    add = parser.add_argument
    add("--dev", nargs="+", metavar="CORPUS", help="picks the best model (default: from --train)")
    add("--target-subwords", metavar="MODEL", help="reuse its target pieces, to ensemble with it")
    add("--config", metavar="FILE.toml", help="settings, also those with no flag; flags win")
    add("--resume", action="store_true", help="go on with the run in --out")
    add("--overwrite", action="store_true", help="replace the model in --out")
    _add_hardware(parser)


def _add_models(parser: Any) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="a model folder; several are an ensemble")
    add("--source", nargs="+", metavar="LANG", help="default: the models' sources, in order")
    add("--average", choices=AVERAGES, help="default: logits")
    add("--weights", nargs="+", type=float, metavar="W", help="one for each MODEL")
    add("--batch-size", type=int, metavar="N", help="rows in a batch (default: 64)")
    _add_network(parser, "the class that a MODEL was trained with; repeat it for several")
    _add_hardware(parser)


def _add_max_output(parser: Any) -> None:
    meaning = "the most pieces in a translation (default: by the lengths seen in training)"
    parser.add_argument("--max-output", type=int, metavar="N", help=meaning)


def _add_translate(parser: Any) -> None:
    add = parser.add_argument
    add("--input", nargs="+", metavar="CORPUS", help="default: standard input, with tabs between")
    add("--output", metavar="FILE", help="default: standard output")
    add("--beam", type=int, metavar="N", help="default: the preset's")
    add("--nbest", type=int, metavar="N", help="translations to list with --json (default: 1)")
    add("--length-penalty", type=float, metavar="X", help="score = log p / length^X (default: 1)")
    add("--json", action="store_true", help="an object a line, with scores")
    _add_max_output(parser)
    _add_models(parser)


def _add_score(parser: Any) -> None:
    add = parser.add_argument
    add("systems", nargs="+", metavar="HYP", help="translations; p is against the first")
    add("--ref", action="append", metavar="FILE", required=True, help="repeat it for several")
    add("--target", metavar="LANG", help="the language to read from a table, JSON or TMX file")
    _add_columns(add)
    tokenizers = ["13a", "intl", "zh", "char", "none", "multi-bleu"]
    add("--tokenize", choices=tokenizers, help="default: what suits the reference's script")
    add("--json", action="store_true")
    add("--encoding", metavar="NAME", help="default: UTF-8, or what a byte-order mark says")


def _add_compare(parser: Any) -> None:
    add = parser.add_argument_group("the study; all other flags are train's").add_argument
    add("--test", nargs="+", metavar="CORPUS", help="the rows to score; needed")
    add("--combinations", nargs="+", metavar="LANG+LANG", help="default: each pair, and all")
    methods = ["concat", "multi-encoder", "ensemble", "fitted-ensemble", "hierarchical", "pooled"]
    add("--methods", nargs="+", choices=methods, help="default: the first four")
    add("--seeds", nargs="+", type=int, metavar="N", help="train everything with each")
    add("--baseline", metavar="NAME", help="such as de+fr.concat (default: each one's best source)")
    _add_network(parser, "also train with this class of your own; repeat it for several")
    _add_run(parser, "for the models, the translations and the results")


def _add_attention(parser: Any) -> None:
    add = parser.add_argument
    add("--input", nargs="+", metavar="CORPUS", required=True)
    add("--out", metavar="FILE", required=True, help=".html; with the plot extra, .png or .pdf")
    add("--rows", nargs="+", type=int, metavar="N", help="counted from 1 (default: all)")
    _add_max_output(parser)
    _add_models(parser)


def _add_corpus(actions: Any) -> None:
    add = _command(actions, "get", "download a corpus").add_argument
    add("name", choices=["multi30k"])
    add("--out", metavar="DIR", required=True)
    add("--mirror", metavar="URL", help="another folder that has the same files")

    add = _command(actions, "align", "join corpora that share a language", reads=True).add_argument
    add("corpora", nargs="+", metavar="CORPUS", help="named files go in pairs")
    add("--pivot", metavar="LANG", required=True, help="the language that all of them have")
    add("--out", metavar="PREFIX", required=True)
    add("--keep-incomplete", action="store_true", help="also keep rows that some corpora lack")

    add = _command(actions, "concat", "print each row's sources as a line", reads=True).add_argument
    add("corpus", nargs="+", metavar="CORPUS")
    add("--source", nargs="+", metavar="LANG", help="default: every language")

    add = _command(actions, "similarity", "compare languages' spelling", reads=True).add_argument
    add("corpus", nargs="+", metavar="CORPUS")
    add("--source", nargs="+", metavar="LANG", help="default: every language")
    add("--json", action="store_true")
