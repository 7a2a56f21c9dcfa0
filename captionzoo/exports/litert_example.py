"""Captions photos with the model in this folder.

pip install ai-edge-litert pillow
python example.py photo.jpg
"""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

if __name__ == "__main__":
    folder = Path(__file__).parent
    vocabulary = json.loads((folder / "vocabulary.json").read_bytes())
    model = Interpreter(str(folder / "model.tflite")).get_signature_runner()
    for path in sys.argv[1:]:
        picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        for size in vocabulary["picture_sizes"]:  # in the same steps as for training
            picture = picture.resize((size, size), Image.Resampling.BILINEAR)
        tokens = model(pictures=np.asarray(picture)[None], seeds=np.zeros(1, "int32"))["tokens"][0, 0]
        # Each character of a piece stands for one byte of UTF-8.
        spelled = "".join(vocabulary["pieces"][token] for token in tokens)
        text = spelled.encode("latin-1").decode(errors="ignore").strip()
        if vocabulary["as_sentence"]:
            text = text[:1].upper() + text[1:] + ("" if text.endswith((".", "!", "?")) else ".")
        print(text)
