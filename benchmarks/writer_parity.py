"""Compares the converted writers' and describer's logits with transformers', on real weights.

    python benchmarks/writer_parity.py PHOTO [MODEL...]

Transformers runs in float32. Ours runs in float32, and in int8, each through the program that `post` runs.
"""

import sys

import numpy as np
import torch
import transformers
from PIL import Image

from captionzoo.data_pipeline.vocabulary import START
from captionzoo.inference.language_model import LocalModel
from captionzoo.inference.vlm_captioner import QUESTIONS
from captionzoo.pretrained.hub import ModelFiles, find_model
from captionzoo.pretrained.language_models import open_checkpoint
from captionzoo.pretrained.smolvlm import MODEL_TYPES, SmolVlmCheckpoint
from captionzoo.pretrained.subwords import SHIFT
from captionzoo.runtime.precision import set_precision
from captionzoo.zoo.smolvlm import DEFAULT

MODELS = ("HuggingFaceTB/SmolLM2-360M-Instruct", "google/flan-t5-base", DEFAULT)
ASKED = [{"role": "system", "content": "You write posts."}, {"role": "user", "content": "Pear tarts are back Friday."}]
QUESTION = QUESTIONS["short"].text
ANSWER = " Warm pear tarts are back on Friday, and we have missed them. Come in early and take one home with you."


def their_logits(files: ModelFiles, kind: str, answer: list[int], photo: Image.Image) -> np.ndarray:
    """Their own tokenizer and chat template make the prompt, so that ours are checked too."""
    where = {"pretrained_model_name_or_path": files.name, "revision": files.revision}
    tokenizer = transformers.AutoTokenizer.from_pretrained(**where)
    if kind == "t5":
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(**where, dtype=torch.float32)
        prompt = tokenizer(" | ".join(message["content"] for message in ASKED), return_tensors="pt")
        return model(**prompt, decoder_input_ids=torch.tensor([[0, *answer]])).logits[0].numpy()
    if kind == "llama":
        model, extra = transformers.AutoModelForCausalLM.from_pretrained(**where, dtype=torch.float32), {}
        text = tokenizer.apply_chat_template(ASKED, add_generation_prompt=True, tokenize=False)
    else:
        model = transformers.AutoModelForImageTextToText.from_pretrained(**where, dtype=torch.float32)
        extra = {"pixel_values": torch.tensor(np.float32(photo) / 127.5 - 1).permute(2, 0, 1)[None, None]}
        tile = f"<fake_token_around_image><global-img>{'<image>' * 64}<fake_token_around_image>"
        text = f"<|im_start|>User:{tile}{QUESTION}<end_of_utterance>\nAssistant:"
    tokens = tokenizer(text, add_special_tokens=False)["input_ids"] + answer
    return model(torch.tensor([tokens]), **extra).logits[0, -len(answer) - 1 :].numpy()


def compare(name: str, photo: Image.Image) -> None:
    files = find_model(name)
    kind = files.json("config.json")["model_type"]
    if kind in MODEL_TYPES:
        checkpoint = SmolVlmCheckpoint(files)
        prompt = checkpoint.subwords.question(QUESTION, 64)
    else:
        checkpoint = open_checkpoint(files)
        prompt = checkpoint.subwords.prompt(ASKED)
    answer = checkpoint.subwords.encode(ANSWER if kind in MODEL_TYPES else ANSWER.strip())
    ordinary = np.array(checkpoint.subwords.ordinary())
    with torch.no_grad():
        theirs = their_logits(files, kind, [token - SHIFT for token in answer], photo)[:, ordinary - SHIFT]

    expected = torch.tensor(theirs).log_softmax(-1)
    for label in ("float32", "int8"):
        set_precision(label)
        pictures = checkpoint.tower()(np.asarray(photo)[None]) if kind in MODEL_TYPES else None
        log, first = LocalModel(checkpoint).opened(prompt, [START], pictures)
        ours = np.stack([first, *(log.read([token], place) for place, token in enumerate(answer, 1))])[:, ordinary]
        divergence = (expected.exp() * (expected - torch.tensor(ours).log_softmax(-1))).sum(-1).mean()
        same = np.sum(ours.argmax(-1) == theirs.argmax(-1))
        print(
            f"{files.name} {label}: largest difference {np.abs(ours - theirs).max():.1e}, "
            f"KL divergence {divergence:.1e}, same best token at {same} of {len(ours)} places"
        )


if __name__ == "__main__":
    square = Image.open(sys.argv[1]).convert("RGB").resize((512, 512))
    for each in sys.argv[2:] or MODELS:
        compare(each, square)
