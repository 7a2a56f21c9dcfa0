"""Times the default `post` beside transformers on the same weights, each in a process of its own.

    python benchmarks/posts.py PHOTO...

Both sides get the same briefs and prompts, draw eight drafts a round with the same sampling, and go through the same
checks. Transformers has the bundled changes merged into its kernels, and sees each photo as one tile, as we do.
"""

import json
import resource
import statistics
import subprocess
import sys
import time

from captionzoo.checkpoints.run_folder import Run
from captionzoo.posts import describers, writers
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.prompts import brief_text, restore_links

SIDES = ("captionzoo", "bfloat16", "float32")
LINES = {
    "sincerity": "The allotment stall has rhubarb again",
    "excitement": "Night market returns on 12 May with 40 stalls",
    "competence": "Our boiler service now includes a written report",
    "sophistication": "Silk scarves in three colours, from $80",
    "ruggedness": "Canvas tool rolls are back in stock",
}
KERNELS = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


class Peer:
    def __init__(self, dtype: str) -> None:
        import torch
        import transformers

        torch.set_grad_enabled(False)
        self.torch, self.dtype, run = torch, getattr(torch, dtype), Run.find(None, "post")
        name, revision = writers.default_models()[0].split("@")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=self.dtype)
        learned = {key: torch.tensor(value).float() for key, value in run.best_weights().items()}
        for index in range(len(learned) // 2):
            layer = self.model.model.layers[index // len(KERNELS)]
            kernels = [layer.get_submodule(part).weight for part in KERNELS[index % len(KERNELS)]]
            change = learned[f"changes.{index}.narrow.kernel"] @ learned[f"changes.{index}.kernel"]
            change *= 32 / run.description.config["rank"]
            for kernel, part in zip(kernels, change.T.split([len(each) for each in kernels]), strict=True):
                kernel += part
        self.looker = None

    def write(self, brief, count, seed):
        self.torch.manual_seed(seed)
        text = f"<|im_start|>user\n{brief_text(brief)}<|im_end|>\n<|im_start|>assistant\n"
        prompt = self.tokenizer(text, return_tensors="pt")
        sampling = {"do_sample": True, "temperature": writers.TEMPERATURE, "top_k": 40, "top_p": 0.95}
        found = self.model.generate(**prompt, **sampling, num_return_sequences=count, max_new_tokens=writers.SHORT_POST)
        drafts = self.tokenizer.batch_decode(found[:, prompt["input_ids"].shape[1] :], skip_special_tokens=True)
        return restore_links(drafts, brief)

    def describe(self, pixels):
        import transformers
        from PIL import Image

        name, revision = describers.DEFAULT.split("@")
        if self.looker is None:
            self.words = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
            kind = transformers.AutoModelForImageTextToText
            self.looker = kind.from_pretrained(name, revision=revision, dtype=self.dtype)
        square = Image.fromarray(pixels).resize((512, 512), Image.Resampling.LANCZOS)
        values = self.torch.frombuffer(bytearray(square.tobytes()), dtype=self.torch.uint8).view(1, 1, 512, 512, 3)
        tile = f"<fake_token_around_image><global-img>{'<image>' * 64}<fake_token_around_image>"
        text = f"<|im_start|>User:{tile}{describers.QUESTION}<end_of_utterance>\nAssistant: The image shows"
        prompt = self.words(text, add_special_tokens=False, return_tensors="pt")
        picture = (values.movedim(-1, 2) / 127.5 - 1).to(self.dtype)
        found = self.looker.generate(**prompt, pixel_values=picture, max_new_tokens=describers.SEARCH.max_length)
        return describers.first_sentence(self.words.decode(found[0, prompt["input_ids"].shape[1] :], True))


def measure(side: str, photos: list[str]) -> dict:
    began = time.perf_counter()
    peer = None if side == "captionzoo" else Peer(side)
    maker = PostMaker(writer=peer, describer=peer.describe) if peer else PostMaker()
    lines = [{"about": about, "voice": voice} for voice, about in LINES.items()]
    pictures = [{"picture": photo, "voice": voice} for photo, voice in zip(photos, LINES, strict=False)]
    figures = {}
    for kind, briefs in (("line", lines), ("photo", pictures)):
        seconds = []
        for brief in [briefs[-1], *briefs]:
            print(side, maker.write(**brief, n=1)[0].caption, file=sys.stderr)
            seconds.append(time.perf_counter() - began)
            began = time.perf_counter()
        figures |= {f"first {kind}": seconds[0], kind: statistics.median(seconds[1:])}
    return figures | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


if __name__ == "__main__":
    if sys.argv[1] in SIDES:
        print(json.dumps({name: round(value, 2) for name, value in measure(sys.argv[1], sys.argv[2:]).items()}))
    else:
        for each in SIDES:
            print(each, subprocess.check_output([sys.executable, __file__, each, *sys.argv[1:]], text=True), end="")
