"""The defaults of each architecture and preset. Settings has those that they share."""

from typing import Any

PRESETS = ("tiny", "small", "paper")

_TINY = {"vocab_size": 500, "batch_size": 32, "learning_rate": 0.01, "warmup_steps": 50}
_TINY |= {"dropout": 0.1}


def preset(arch: str, name: str, sources: int) -> dict[str, Any]:
    return (_lstm(sources) if arch == "lstm" else _TRANSFORMER)[name]


def _lstm(sources: int) -> dict[str, dict[str, Any]]:
    return {
        "tiny": {"embedding_size": 32, "hidden_size": 64, "attention_size": 32, "maxout_size": 32}
        | _TINY,
        "small": {
            "embedding_size": 128,
            "hidden_size": 256,
            "attention_size": 128,
            "maxout_size": 128,
        },
        "paper": {
            "vocab_size": 8000,
            "embedding_size": 620,
            "hidden_size": 1000,
            "attention_size": 500,
            "maxout_size": 500,
            "beam": 16,
            "steps": {1: 10_000, 2: 15_000}.get(sources, 40_000),
            "batch_size": {1: 64, 2: 16}.get(sources, 8),
            # The paper prints 0.01, but its toolkit ran Adam at the default of 0.001.
            "learning_rate": 0.001,
            "adam_beta2": 0.999,
            "warmup_steps": 0,
            "decay_fraction": 0.0,
            "dropout": 0.0,
            "label_smoothing": 0.0,
            "patience": 0,
            "validate_every": 1000,
        },
    }


_TRANSFORMER: dict[str, dict[str, Any]] = {
    "tiny": {"embedding_size": 32, "feedforward_size": 64, "layers": 2, "heads": 2} | _TINY,
    "small": {
        "embedding_size": 128,
        "feedforward_size": 512,
        "layers": 3,
        "heads": 4,
        "epochs": 15,
        "warmup_steps": 400,
        "dropout": 0.15,
    },
    "paper": {
        "vocab_size": 32000,
        "embedding_size": 512,
        "feedforward_size": 2048,
        "layers": 6,
        "heads": 8,
        "max_words": 80,
        "max_length": 250,
        "epochs": 100,  # patience ends it sooner
        "batch_tokens": 4096,
        "accumulate": 2,
        # Noam with factor 2: 2 / sqrt(512) min(step / 8000^1.5, 1 / sqrt(step)).
        "decay": "inverse-sqrt",
        "learning_rate": 2 / (512 * 8000) ** 0.5,
        "warmup_steps": 8000,
        "adam_beta2": 0.998,
        "clip_norm": 0.0,
        "dropout": 0.1,
        "metric": "accuracy",
        "patience": 2,
    },
}
