"""The briefs and the systems of post_quality.py. A system takes briefs and their seeds, and gives a draft each."""

import csv
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import regex
from PIL import Image

import captionzoo
from captionzoo.inference import describers
from captionzoo.inference.chat import sampling
from captionzoo.inference.language_model import LocalModel
from captionzoo.posts.brief import Brief
from captionzoo.posts.prompts import INSTRUCTION, brief_text, instructed_messages, restore_links
from captionzoo.posts.training.table import Example, even_sample, read_examples, shuffled
from captionzoo.posts.voices import PERSONALITIES
from captionzoo.posts.writers import SHORT_POST, load_writer
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.smolvlm import SmolVlmCheckpoint
from captionzoo.storage import write_json

FORMS = {"selective": True, "non-selective": False}
TRAINING_POSTS, STEPS = 2000, 250


def read_rows(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table, delimiter=delimiter))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as table:
        writer = csv.DictWriter(table, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def brand_rows(data, split, count):
    """Voices and posts, drawn at random, with as many of each voice."""
    rows = [row for row in read_rows(data / "brand_posts.csv") if row["split"] == split]
    rows = [
        {name: rows[at][name] for name in ("voice", "caption")}
        for at in np.random.default_rng(0).permutation(len(rows))
    ]
    return [row for voice in PERSONALITIES for row in [each for each in rows if each["voice"] == voice][: count // 5]]


def briefs(data, work, count):
    """Posts of the test brands, as many of each voice; and tweets with their photos, given the voices in turn."""
    kept = work / f"briefs-{count}.json"
    if not kept.exists():
        tests = [row for row in read_rows(data / "brand_posts.csv") if row["split"] == "test"]
        brands = even_sample(read_examples(write_rows(work / "test.csv", tests), 0, str)["test"], count)
        tweets = [
            {"post": regex.sub(r"^RT @\w+: ", "", path.read_text("utf-8")), "image": path.with_suffix(".jpg").resolve()}
            for path in sorted((data / "social_photos").glob("*.txt"))
        ]
        usable = shuffled(read_examples(write_rows(work / "photos.csv", tweets), 0, str)["train"])
        different = list({each.picture.read_bytes(): each for each in usable}.values())
        describe = describers.remembering(cache(describers.load_describer), "")
        photos = [
            replace(each, brief=replace(each.brief, voice=voice, scene=describe(each.picture)))
            for each, voice in zip(different[:count], cycle(PERSONALITIES))
        ]
        write_json(kept, {"brands": [*map(stored, brands)], "photos": [*map(stored, photos)]})
    return {name: [*map(restored, each)] for name, each in json.loads(kept.read_bytes()).items()}


def stored(example):
    brief = {name: value for name, value in asdict(example.brief).items() if name not in ("platform", "traits")}
    return {"brief": brief, "post": example.post, "picture": example.picture and str(example.picture)}


def restored(saved):
    brief = Brief(
        **{name: tuple(value) if isinstance(value, list) else value for name, value in saved["brief"].items()}
    )
    return Example(brief, saved["post"], picture=saved["picture"] and Path(saved["picture"]))


def systems(data, work, model):
    """Each row's name, with what loads its system."""
    instructed = cache(lambda: LocalModel.named(model))
    rows = {f"Flan-T5 fine-tuned, {form}": partial(flan_t5, data, work, form) for form in FORMS}
    for examples in range(5):
        for form, selective in FORMS.items():
            messages = partial(instructed_messages, examples=examples, selective=selective)
            rows[f"instructed, {examples} examples, {form}"] = lambda messages=messages: drafter(instructed(), messages)
    return rows | {"vision-language model": vision_model}


def a_draft_each(model, prompts, examples, seeds, pictures=None):
    """Even one that is cut off or copies an example, which `post` would drop."""
    asked = zip(prompts, seeds, pictures or [None] * len(prompts), strict=True)
    answers = [model.answer(prompt, sampling(SHORT_POST, drafts=1), seed, seen) for prompt, seed, seen in asked]
    pairs = zip(answers, examples, strict=True)
    return [(restore_links([text], each.brief) or [text])[0].strip() for [(text, _)], each in pairs]


def drafter(model, messages):
    def drafts(examples, seeds):
        return a_draft_each(model, [model.subwords.prompt(messages(each.brief)) for each in examples], examples, seeds)

    return drafts


def flan_t5(data, work, form):
    # Without brands and splits, a few posts are held out to choose the weights. The test brands are not in this table.
    table = write_rows(work / "train.csv", brand_rows(data, "train", TRAINING_POSTS))
    settings = {"backbone": "google/flan-t5-small", "learning_rate": 3e-3, "accumulate": 1, "held_out": 0.02}
    run = work / f"flan-t5-{form}"
    # Training wants other XLA flags than writing, and a process has one set.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        settings["selective"] = FORMS[form]
        pool.submit(captionzoo.train, "flan-t5", table, run, steps=STEPS, settings=settings).result()
    writer = load_writer(run)
    return drafter(writer.chat_model.model, writer.messages)


def vision_model():
    """It sees the photo in place of its description, and a blank one where a brief has none."""
    files = find_model("HuggingFaceTB/SmolVLM-256M-Instruct")
    checkpoint = SmolVlmCheckpoint(files)
    look = checkpoint.tower()
    model = LocalModel(checkpoint)

    @cache
    def vectors(picture):
        photo = Image.fromarray(captionzoo.load_image(picture)) if picture else Image.new("RGB", (1, 1), "white")
        return look(np.asarray(photo.resize([checkpoint.picture_size] * 2, Image.Resampling.LANCZOS))[None])

    def question(brief):
        asked = brief_text(replace(brief, scene=""), voice=", ".join(brief.traits))
        return model.subwords.question(f"{INSTRUCTION}\n\n{asked}\n\nWrite the post.", vectors(None).shape[1])

    def drafts(examples, seeds):
        seen = [vectors(each.picture) for each in examples]
        return a_draft_each(model, [question(each.brief) for each in examples], examples, seeds, pictures=seen)

    return drafts
