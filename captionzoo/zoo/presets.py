"""The sizes and training settings that the models of one task share, so that they compare fairly."""

from typing import Any


def captioner_presets(**own: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Lays an architecture's own settings over the shared ones.

    "frozen" applies on top of "small" with a backbone, and "cider" on top of any preset with that objective.
    """
    # The last gains come as the learning rate falls, so a few noisy validations must not end the run before that.
    from_scratch = {"optimizer": "muon", "batch_norm": True, "contrastive": 0.7, "patience": 10}
    shared: dict[str, dict[str, Any]] = {
        "tiny": {"width": 32, "heads": 2, "picture_size": 32, "cnn_stages": 1, "buckets": 1, "learning_rate": 5e-3},
        "small": from_scratch | {"accumulate": 2, "learning_rate": 5e-3, "row_tokens": 28, "epochs": 50},
        "large": from_scratch
        | {"width": 512, "heads": 8, "picture_size": 224, "cnn_stages": 3, "batch_size": 128, "epochs": 160},
        "frozen": {
            "width": 192,
            "optimizer": "adamw",
            "learning_rate": 1.5e-3,
            "weight_decay": 0.4,
            "word_dropout": 0.1,
            "contrastive": 0.0,
            "row_tokens": 0,
            "patience": 5,
            "epochs": 16,
        },
        "cider": {"learning_rate": 5e-4, "weight_decay": 0.0, "row_tokens": 28, "epochs": 10},
    }
    return {name: settings | own.get(name, {}) for name, settings in shared.items()}


def writer_presets(tiny: str, small: str, large: str) -> dict[str, dict[str, Any]]:
    """Takes each preset's backbone. A batch's size counts rows, which hold several pairs each."""
    shared = {"epochs": 2, "learning_rate": 1e-3, "weight_decay": 0.01, "label_smoothing": 0, "averaging": 0.95}
    return {
        "tiny": shared | {"backbone": tiny, "batch_size": 1, "rank": 4, "tuned_layers": 4},
        "small": shared | {"backbone": small, "batch_size": 2, "accumulate": 2},
        "large": shared | {"backbone": large, "batch_size": 8, "rank": 32, "learning_rate": 5e-4},
    }
