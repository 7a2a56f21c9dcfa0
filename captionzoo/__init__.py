"""A Keras 3 model zoo for picture captions, posts and memes.

import captionzoo

captionzoo.Captioner.load().caption("photo.jpg")
captionzoo.make_post("photo.jpg", voice="sincerity", hashtags=["coffee"]).caption
captionzoo.make_meme("The bus is late again", "meme.png")
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Resolved on first use, so that `import captionzoo` does not wait for Keras.
_HOMES = {
    "Captioner": "inference.captioner",
    "ClipScorer": "evaluation.clipscore",
    "EmotionClassifier": "inference.classifier",
    "MemeCaptioner": "memes.captioner",
    "MemeMaker": "memes.maker",
    "PostMaker": "posts.maker",
    "UserError": "errors",
    "audit": "posts.metrics.audit",
    "compare": "comparing",
    "download": "downloads",
    "evaluate": "training",
    "export": "exporting",
    "load_image": "data_pipeline.pictures",
    "load_model": "models",
    "make_meme": "memes.maker",
    "make_post": "posts.maker",
    "prepare": "data_pipeline.preparing.prepare",
    "prepare_fit": "fitting",
    "register": "zoo.registry",
    "score": "evaluation.scoring",
    "score_posts": "posts.metrics.scoring",
    "set_precision": "runtime.precision",
    "train": "training",
    "tune_process": "runtime.tuning",
}

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from captionzoo.comparing import compare as compare
    from captionzoo.data_pipeline.pictures import load_image as load_image
    from captionzoo.data_pipeline.preparing.prepare import prepare as prepare
    from captionzoo.downloads import download as download
    from captionzoo.errors import UserError as UserError
    from captionzoo.evaluation.clipscore import ClipScorer as ClipScorer
    from captionzoo.evaluation.scoring import score as score
    from captionzoo.exporting import export as export
    from captionzoo.fitting import prepare_fit as prepare_fit
    from captionzoo.inference.captioner import Captioner as Captioner
    from captionzoo.inference.classifier import EmotionClassifier as EmotionClassifier
    from captionzoo.memes.captioner import MemeCaptioner as MemeCaptioner
    from captionzoo.memes.maker import MemeMaker as MemeMaker
    from captionzoo.memes.maker import make_meme as make_meme
    from captionzoo.models import load_model as load_model
    from captionzoo.posts.maker import PostMaker as PostMaker
    from captionzoo.posts.maker import make_post as make_post
    from captionzoo.posts.metrics.audit import audit as audit
    from captionzoo.posts.metrics.scoring import score_posts as score_posts
    from captionzoo.runtime.precision import set_precision as set_precision
    from captionzoo.runtime.tuning import tune_process as tune_process
    from captionzoo.training import evaluate as evaluate
    from captionzoo.training import train as train
    from captionzoo.zoo.registry import register as register
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'captionzoo' has no attribute {name!r}")
        return getattr(importlib.import_module(f"captionzoo.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
