"""The meme captioner, and a beam search for it that follows the same rules as ours."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.speed.pytorch.twin import Batch, Twin, as_tensors, reverse
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN
from captionzoo.memes import words
from captionzoo.memes.lexicon import Lexicon, spell

NEAR = range(-1, 6)
PADDING_MARGIN = 30.0
BEAMS, MIN_LENGTH, BATCH_SIZE = 4, 3, 32


class GruAttention(Twin):
    compilable: tuple[str, ...] = ("embed_sentence", "remember", "embed", "attend", "logits")

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.freeze("vectors")

    def rearrange(self, weights: dict[str, Tensor]) -> None:
        """PyTorch has the reset gate first, and its update gate says how much to keep."""
        for name in [name for name in weights if name.endswith(("gates.kernel", "recurrent.kernel"))]:
            update, reset, candidate = weights[name].chunk(3)
            weights[name] = torch.cat([reset, -update, candidate])

    def forward(self, batch: Batch) -> Tensor:
        """A row holds one meme."""
        memory, tokens = self.encode(batch), batch["tokens"]
        embedding, trail = self.embed(memory, tokens, tokens[:, None].expand(-1, tokens.shape[1], -1).tril())
        lower = self.gru("lower", embedding)
        context = self.attend(memory, lower, trail)
        upper = self.gru("upper", torch.cat([embedding, context, lower], -1))
        return self.logits(memory, upper, lower, context, trail)

    def loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(self(batch).flatten(0, 1), batch["targets"].flatten(), ignore_index=PAD)

    def step(self, memory: Batch, written: Tensor, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # written: [inputs, beams, length], from START on; lower, upper: [inputs, beams, width]
        embedding, trail = self.embed(memory, written[..., -1], written)
        lower = self.gru("lower", embedding, lower)
        context = self.attend(memory, lower, trail)
        upper = self.gru("upper", torch.cat([embedding, context, lower], -1), upper)
        return self.logits(memory, upper, lower, context, trail).log_softmax(-1), lower, upper

    def gru(self, name: str, inputs: Tensor, state: Tensor | None = None) -> Tensor:
        """What nn.GRU calls or, given a state, nn.GRUCell."""
        inputs = self.drop(self.norm(f"{name}/norm", inputs))
        kernels = [self.weights[f"{name}/gates/kernel"], self.weights[f"{name}/rnn/cell/recurrent/kernel"]]
        if state is not None:
            return torch.gru_cell(inputs.flatten(0, 1), state.flatten(0, 1), *kernels).view_as(state)
        empty = inputs.new_zeros(1, len(inputs), kernels[1].shape[1])
        return torch.gru(inputs, empty, kernels, False, 1, 0.0, self.training, False, True)[0]

    def encode(self, batch: Batch) -> Batch:
        states, emotion = self.embed_sentence(batch)
        real = batch["words"] != PAD
        lengths = real.sum(1)
        for layer in (f"encoder/{number}" for number in range(self.config.layers)):
            backwards = reverse(self.gru(f"{layer}/backwards", reverse(states, lengths)), lengths)
            states = states + torch.cat([self.gru(f"{layer}/onwards", states), backwards], -1)
        return self.remember(states, real, emotion)

    def embed_sentence(self, batch: Batch) -> tuple[Tensor, Tensor]:
        ids, vectors = batch["words"], self.look_up("vectors", batch["words"])
        described = self.linear("describe", torch.cat([vectors, batch["traits"].to(vectors.dtype)], -1))
        learned = self.look_up("words/table", ids.where(ids < self.config.learned_words, UNKNOWN))
        emotion = self.look_up("emotions/table", batch["emotion"])[:, None]
        return described + 8 * learned + 4 * emotion, emotion

    def remember(self, states: Tensor, real: Tensor, emotion: Tensor) -> Batch:
        states = self.norm("encoder_norm", states) * real[..., None]
        gist = self.linear("gist", states.sum(1, keepdim=True) / real.sum(1)[:, None, None]) + 8 * emotion
        keys = {name: self.linear(f"{name}/key", states) for name in ("attention", "pointer")}
        return {"states": states, "real": real[:, None], "gist": gist, **keys}

    def embed(self, memory: Batch, tokens: Tensor, written: Tensor) -> tuple[Tensor, Tensor]:
        size, states = self.config.vocabulary_size, memory["states"]
        place = torch.arange(states.shape[1])
        last_copy = ((written >= size) * torch.arange(1, written.shape[-1] + 1)).argmax(-1, keepdim=True)
        distance = place - (written.gather(-1, last_copy) - size).clamp(min=-1)
        copied = (written[..., None] == size + place).any(2)
        trail = torch.stack([copied, distance > 0, *(distance == near for near in NEAR)], -1)
        own, following = (each.to(states.dtype) @ states for each in (tokens[..., None] == size + place, distance == 1))
        embedding = 16 * self.look_up("tokens/table", tokens.where(tokens < size, PAD)) + own
        return embedding + memory["gist"] + self.linear("ahead", following), trail.to(states.dtype)

    def attend(self, memory: Batch, lower: Tensor, trail: Tensor) -> Tensor:
        scores = self.scores("attention", memory, lower, trail)
        return scores.masked_fill(~memory["real"], -torch.inf).softmax(-1) @ memory["states"]

    def logits(self, memory: Batch, upper: Tensor, lower: Tensor, context: Tensor, trail: Tensor) -> Tensor:
        hidden = self.norm("final_norm", self.linear("mix", self.drop(torch.cat([upper, lower, context], -1))))
        for_words = functional.linear(hidden, self.weights["tokens/table"])
        padding = for_words[..., PAD, None] - PADDING_MARGIN
        return torch.cat(
            [for_words, self.scores("pointer", memory, hidden, trail).where(memory["real"], padding)], -1
        ).float()

    def scores(self, name: str, memory: Batch, queries: Tensor, trail: Tensor) -> Tensor:
        asked = self.linear(f"{name}/query", queries)[:, :, None] + self.linear(f"{name}/trail", trail)
        return 4 * self.linear(f"{name}/out", (asked + memory[name][:, None]).tanh())[..., 0]


def search(twin: GruAttention, batch: Batch) -> list[list[list[int]]]:
    """Each input's beams, best first. The first token is the input's `form`."""
    memory, count, longest = twin.encode(batch), len(batch["form"]), twin.config.max_words
    rows, written = torch.arange(count)[:, None], torch.full((count, BEAMS, 1), START)
    lower = upper = memory["states"].new_zeros(count, BEAMS, twin.config.width)
    totals, ended_totals = torch.full((2, count, BEAMS), -torch.inf)
    totals[:, 0], ended = 0, torch.zeros(count, BEAMS, longest, dtype=torch.long)
    for position in range(longest + 1):
        log_probs, lower, upper = twin.step(memory, written, lower, upper)
        candidates, size = totals[..., None] + log_probs, log_probs.shape[-1]
        candidates[..., [PAD, START, UNKNOWN, *[END] * (position < MIN_LENGTH)]] = -torch.inf
        if position in (0, longest):
            candidates.masked_fill_(
                torch.arange(size) != (END if position else batch["form"][:, None, None]), -torch.inf
            )

        endings = candidates[..., END]
        endings = endings.where(endings >= candidates.flatten(1).topk(BEAMS).values[:, -1:], -torch.inf)
        ended_totals, best = torch.cat([ended_totals, endings], 1).topk(BEAMS)
        ended = torch.cat([ended, functional.pad(written[..., 1:], (0, longest - position))], 1)[rows, best]

        candidates[..., END] = -torch.inf
        totals, chosen = candidates.flatten(1).topk(BEAMS)
        hopeful = totals[:, :1] > ended_totals[:, -1:]
        if not hopeful.any():
            break
        totals, parents = totals.where(hopeful, -torch.inf), (rows, chosen // size)
        written, lower, upper = (
            torch.cat([written[parents], chosen[..., None] % size], -1),
            lower[parents],
            upper[parents],
        )
    return ended.tolist()


def meme_writer(folder: Path, precision: str, compiled: bool) -> Callable[[Sequence[tuple[str, str, str]]], list[str]]:
    """From sentences, emotions and forms to memes, in batches of like length."""
    run = Run(folder)
    twin, lexicon = GruAttention(run), Lexicon.of(run)
    twin.compilable = ("embed_sentence", "remember", "step")
    twin.for_inference(precision, compiled)

    def write(asked: Sequence[tuple[str, str, str]]) -> list[str]:
        sentences = [words.split(sentence)[: twin.config.max_words] for sentence, _, _ in asked]
        order, drafts = np.argsort([len(sentence) for sentence in sentences]), {}
        for start in range(0, len(order), BATCH_SIZE):
            rows = order[start : start + BATCH_SIZE]
            chosen = [sentences[row] for row in rows]
            inputs = lexicon.inputs(chosen, [asked[row][1] for row in rows], len(chosen[-1]))
            found = search(twin, as_tensors(inputs | {"form": [lexicon.forms[asked[row][2]] for row in rows]}))
            for row, beams in zip(rows, found, strict=True):
                drafts[row] = [spell(lexicon.decode(tokens), sentences[row]) for tokens in beams]
        return [drafts[row][0] for row in range(len(asked))]

    return write
