"""The API. A route's docstring is its OpenAPI description."""

import asyncio
import base64
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response

from captionzoo.captions.outputs import encode_csv
from captionzoo.data_pipeline.pictures import PICTURE_SUFFIXES, load_reduced
from captionzoo.errors import UserError
from captionzoo.inference.captioner import Candidate, check_question
from captionzoo.memes import maker as meme_maker
from captionzoo.memes.forms import EMOTIONS
from captionzoo.memes.rendering import STILL_SIDES, encode
from captionzoo.memes.templates import SOBER, Template, picture_template
from captionzoo.posts import maker as post_maker
from captionzoo.posts import tags
from captionzoo.posts.brief import make_brief
from captionzoo.posts.platforms import PLATFORMS
from captionzoo.posts.text import stems
from captionzoo.posts.voices import VOICES
from captionzoo.web import schemas, uploads
from captionzoo.web.limits import MAX_PHOTOS, MAX_UPLOAD_BYTES
from captionzoo.web.sidecar_zip import sidecar_zip
from captionzoo.web.studio import ServedRun, Studio

PREVIEW_SIDE = 1024
LARGEST_SIDE = STILL_SIDES[1]  # no job uses more of a photo
TILE_SIDE = 480
TEMPLATE_SIDE = 200
INSIST_ADVICE = " To insist, "  # what follows is for the command line
STANDING_KINDS = ("hashtags", "mentions", "urls")
BINARY = {"schema": {"type": "string", "format": "binary"}}
TAKES_PICTURE = {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}
GIVES_PICTURE: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"image/*": BINARY}}}}
GIVES_FILE: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"*/*": BINARY}}}}

api = APIRouter(prefix="/api", responses={status: {"model": schemas.Refusal} for status in ("4XX", 503)})
with_picture = partial(api.post, openapi_extra=TAKES_PICTURE)


async def _studio(request: Request) -> Studio:
    return request.app.state.studio


TheStudio = Annotated[Studio, Depends(_studio)]
Ticket = Annotated[
    str | None, Header(alias="X-Ticket", max_length=100, description="Any name, to find the request in /api/status by.")
]


@api.get("/settings", response_model=schemas.Settings)
async def settings(studio: TheStudio) -> dict[str, Any]:
    """The names that the other routes take."""
    brand = studio.brand
    voices = [{"key": name, "name": name, "traits": traits} for name, traits in VOICES.items()]
    if brand.voice or brand.traits:
        voices.insert(0, {"key": "", "name": "your brand", "traits": brand.traits or VOICES[brand.voice]})
    platforms = sorted(PLATFORMS, key=lambda key: key != brand.platform)
    return {
        "runs": list(studio.runs),
        "prompted_runs": [name for name, served in studio.runs.items() if served.takes_prompt],
        "voices": voices,
        "platforms": [{"key": key, "name": PLATFORMS[key].name} for key in platforms],
        "standing_tags": [tag for kind in STANDING_KINDS for tag in _standing_tags(studio, kind).values()],
        "emotions": EMOTIONS,
        "templates": [each.id for each in studio.memes.templates],
        "template_details": [
            {"key": each.id, "name": each.name, "boxes": len(each.boxes)} for each in (*studio.memes.templates, SOBER)
        ],
        "picture_suffixes": sorted(PICTURE_SUFFIXES),
        "max_upload_bytes": MAX_UPLOAD_BYTES,
        "max_photos": MAX_PHOTOS,
    }


@api.get("/status", response_model=schemas.Status)
async def status(request: Request, studio: TheStudio) -> dict[str, Any]:
    """Which models are downloading, loading or writing, and where waiting requests stand."""
    tasks = studio.progress.summaries()
    return {"instance": request.app.state.instance, "tasks": tasks, "waiting": studio.lanes.places()}


@with_picture("/preview", **GIVES_PICTURE)
async def preview(
    request: Request, studio: TheStudio, side: Annotated[int, Query(ge=16, le=LARGEST_SIDE)] = PREVIEW_SIDE
) -> Response:
    """The picture upright, as a JPEG of at most `side` pixels a side, without its metadata."""
    return Response(await _reduced_jpeg(studio, await uploads.from_body(request), side), media_type="image/jpeg")


@with_picture("/caption", response_model=schemas.Captions)
async def caption(
    request: Request, studio: TheStudio, asked: Annotated[schemas.CaptionQuery, Query()]
) -> dict[str, Any]:
    """Captions for the picture file that is the request's body, best first."""
    _, _, candidates = await _caption_body(request, studio, asked)
    return {
        "caption": candidates[0].text,
        "candidates": [{"caption": each.text, "score": each.score} for each in candidates],
    }


@api.post("/caption/file", **GIVES_FILE)
def caption_file(asked: schemas.CaptionFileRequest) -> Response:
    """Captions as a CSV table, or as a zip with a text file for each picture. `train` reads both."""
    if asked.format == "csv":
        return Response(encode_csv([row.model_dump() for row in asked.rows]), media_type="text/csv")
    return Response(sidecar_zip([(row.image, row.caption) for row in asked.rows]), media_type="application/zip")


@with_picture("/looks", response_model=schemas.Looks)
async def looks(
    request: Request, studio: TheStudio, asked: Annotated[schemas.LooksQuery, Query()], ticket: Ticket = None
) -> dict[str, Any]:
    """For each word of a candidate from /api/caption, the parts of the picture that made it more likely."""
    served, picture, candidates = await _caption_body(request, studio, asked)
    if asked.candidate >= len(candidates):
        raise UserError(f"This picture has candidates 0 to {len(candidates) - 1}.")
    candidate = candidates[asked.candidate]
    lights = await studio.lanes.looks.run(served.word_lights, picture, candidate, ticket=ticket)
    weights = [(bool(stems(word)), light.std()) for word, light in lights]
    return {
        "caption": candidate.text,
        "words": [{"word": word, "light": light.astype(float).round(3).tolist()} for word, light in lights],
        "key_word": max(range(len(weights)), key=weights.__getitem__, default=0),
    }


@api.post("/post", response_model=schemas.Posts)
async def post(asked: schemas.PostRequest, studio: TheStudio, ticket: Ticket = None) -> dict[str, Any]:
    """From 1 to `n` posts, best first, about a line, a picture or both."""
    picture = None
    if asked.picture is not None:
        lane = await uploads.lane_for(asked.picture, studio.lanes)
        picture = await lane.run(load_reduced, asked.picture, LARGEST_SIDE)
    check = partial(post_maker.check_request, picture, asked.n, **_brief_arguments(asked, studio))
    brief, pixels = await studio.lanes.pictures.run(check)
    posts = await studio.lanes.posts.run(studio.write_posts, brief, pixels, asked.n, asked.seed, ticket=ticket)
    return {
        "posts": [asdict(each) | {"warnings": list(map(_without_advice, each.warnings))} for each in posts],
        "model": studio.post_model_name,
        "overruled": any(INSIST_ADVICE in warning for warning in brief.warnings),
    }


@api.post("/post/check")
def check_brief(asked: schemas.BriefRequest, studio: TheStudio) -> schemas.CheckedBrief:
    """Refuses a brief whose tags do not suit the platform, as /api/post would, but at once. No model is loaded."""
    brief = make_brief(**_brief_arguments(asked, studio))
    return schemas.CheckedBrief(warnings=list(map(_without_advice, brief.warnings)))


@api.post("/post/length")
def length(asked: schemas.LengthRequest, studio: TheStudio) -> schemas.Length:
    """A text's length, as the platform counts it, and which of the platform's limits on tags it breaks."""
    platform = studio.brand.find_platform(asked.platform)
    counted = (
        ("hashtags", len(tags.hashtags(asked.text)), platform.max_hashtags),
        ("mentions", len(tags.mentions(asked.text, platform.handle_marks)), platform.max_mentions),
        ("links", len(tags.urls(asked.text)), platform.max_links),
    )
    problems = [
        f"Too many {what}: {platform.name} takes {most}, and this has {count}."
        for what, count, most in counted
        if most is not None and count > most
    ]
    return schemas.Length(
        length=platform.length(asked.text), limit=platform.limit, unit=platform.unit, problems=problems
    )


@api.post("/meme", response_model=schemas.Memes)
async def meme(asked: schemas.MemeRequest, studio: TheStudio, ticket: Ticket = None) -> dict[str, Any]:
    """Up to `count` memes for a sentence, best first. /api/meme/draw gives one at full size."""

    def with_preview(candidate: meme_maker.Candidate) -> dict[str, Any]:
        encoded = base64.b64encode(uploads.jpeg(load_reduced(candidate.meme.frames[0], TILE_SIDE))).decode()
        note = candidate.note and _without_advice(candidate.note)
        return candidate.summary() | {"note": note, "preview": f"data:image/jpeg;base64,{encoded}"}

    def make(template: Template | None) -> list[dict[str, Any]]:
        candidates = studio.make_memes(**asked.model_dump(exclude={"picture"}), template=template)
        return [with_preview(candidate) for candidate in candidates]

    meme_maker.check_request(asked.text, asked.emotion, asked.count)
    memes = await studio.lanes.memes.run(make, await _own_template(studio, asked.picture), ticket=ticket)
    return {"memes": memes, "model": None if asked.exact else studio.meme_model_name}


@api.post("/meme/draw", **GIVES_PICTURE)
async def draw(asked: schemas.DrawRequest, studio: TheStudio) -> Response:
    """A caption, word for word, on a template or on your own picture. A GIF moves if the template does."""

    def encoded(template: Template) -> bytes:
        drawn = studio.memes.draw(asked.caption, template, animated=asked.format == "gif", keep_case=asked.keep_case)
        return encode(drawn, f".{asked.format}")

    template = await _own_template(studio, asked.picture) or studio.memes.template(asked.template)
    media_type = f"image/{asked.format.replace('jpg', 'jpeg')}"
    return Response(await studio.lanes.drawings.run(encoded, template), media_type=media_type)


@api.get("/meme/template", **GIVES_PICTURE)
async def template_picture(name: str, studio: TheStudio) -> Response:
    """A template without text, as a small JPEG."""
    small = await studio.lanes.pictures.run(load_reduced, studio.memes.template(name).picture, TEMPLATE_SIDE)
    return Response(uploads.jpeg(small), media_type="image/jpeg")


async def _caption_body(
    request: Request, studio: Studio, asked: schemas.CaptionQuery
) -> tuple[ServedRun, Any, list[Candidate]]:
    served = studio.find_run(asked.run)
    check_question(asked.detail, asked.prompt, served.takes_prompt)
    upload = await uploads.from_body(request)
    lane = await uploads.lane_for(upload, studio.lanes)
    captioner = served.captioner.loaded or await served.loading.run(served.captioner)
    picture = await lane.run(captioner.load_picture, upload)
    options = asked.model_dump(exclude={"run", "candidate"})
    return served, picture, await asyncio.wrap_future(served.batcher.submit(picture, **options))


async def _reduced_jpeg(studio: Studio, upload: bytes, side: int) -> bytes:
    lane = await uploads.lane_for(upload, studio.lanes)
    return await lane.run(lambda: uploads.jpeg(load_reduced(upload, side)))


async def _own_template(studio: Studio, upload: bytes | None) -> Template | None:
    return None if upload is None else picture_template(await _reduced_jpeg(studio, upload, LARGEST_SIDE))


def _without_advice(message: str) -> str:
    return message.partition(INSIST_ADVICE)[0]


def _standing_tags(studio: Studio, kind: str) -> dict[str, str]:
    """The profile's tags of one kind, each as it is written there and as the page shows it."""
    sigil = {"hashtags": "#", "mentions": "@"}.get(kind, "")
    return {tag: sigil + tag.removeprefix(sigil) for tag in getattr(studio.brand, kind)}


def _brief_arguments(asked: schemas.BriefRequest, studio: Studio) -> dict[str, Any]:
    kept: dict[str, Any] = {
        kind: tuple(tag for tag, shown in _standing_tags(studio, kind).items() if shown not in asked.leave_out)
        for kind in STANDING_KINDS
    }
    fields = asked.model_dump(include=schemas.BriefRequest.model_fields.keys() - {"leave_out"})
    return fields | {"brand": replace(studio.brand, **kept)}
