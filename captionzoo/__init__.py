"""A Keras 3 model zoo for picture captions and memes."""

import importlib
import os
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # or a download also tells the hub what is installed here

# Resolved on first use, so that `import captionzoo` does not wait for TensorFlow.
_HOMES = {
    "Captioner": "captions.captioner",
    "EmotionClassifier": "emotions.classifier",
    "MemeCaptioner": "memes.captioner",
    "MemeMaker": "memes.maker",
    "make_meme": "memes.maker",
    "UserError": "errors",
    "load_image": "data_pipeline.pictures",
    "prepare": "data_pipeline.prepare",
    "train": "training",
    "evaluate": "training",
    "export": "exporting",
    "score": "evaluation.scoring",
    "compare": "captions.comparison",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'captionzoo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"captionzoo.{_HOMES[name]}"), name)
