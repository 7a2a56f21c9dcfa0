"""The API. A route's docstring is its OpenAPI description."""

import asyncio
import base64
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from captionzoo.data_pipeline.pictures import load_square
from captionzoo.errors import UserError
from captionzoo.memes import maker as meme_maker
from captionzoo.memes.forms import EMOTIONS
from captionzoo.memes.rendering import save
from captionzoo.posts import maker as post_maker
from captionzoo.posts.platforms import PLATFORMS
from captionzoo.posts.voices import VOICES
from captionzoo.web import schemas, uploads
from captionzoo.web.limits import MAX_UPLOAD_BYTES
from captionzoo.web.studio import ServedRun, Studio

TILE_SIDE = 480
BINARY = {"schema": {"type": "string", "format": "binary"}}
TAKES_PICTURE = {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}
GIVES_PICTURE: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"image/*": BINARY}}}}

api = APIRouter(prefix="/api", responses={status: {"model": schemas.Refusal} for status in ("4XX", 503)})
with_picture = partial(api.post, openapi_extra=TAKES_PICTURE)


async def _studio(request: Request) -> Studio:
    return request.app.state.studio


TheStudio = Annotated[Studio, Depends(_studio)]
RunName = Annotated[str | None, Query(description="A name from /api/settings; by default the first.")]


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
        "voices": voices,
        "platforms": [{"key": key, "name": PLATFORMS[key].name} for key in platforms],
        "emotions": EMOTIONS,
        "templates": [template.id for template in studio.memes.templates],
        "max_upload_bytes": MAX_UPLOAD_BYTES,
    }


@api.get("/status", response_model=schemas.Status)
async def status(studio: TheStudio) -> dict[str, Any]:
    """Which models are downloading, loading or writing."""
    return {"tasks": studio.progress.summaries()}


@with_picture("/preview", **GIVES_PICTURE)
async def preview(request: Request, studio: TheStudio) -> Response:
    """The picture upright, as a JPEG of at most 1,024 pixels a side, without its metadata."""
    small = await studio.lanes.pictures.run(request, uploads.preview, await uploads.from_body(request))
    return Response(small, media_type="image/jpeg")


@with_picture("/caption", response_model=schemas.Captions)
async def caption(request: Request, studio: TheStudio, run: RunName = None) -> dict[str, Any]:
    """Captions for the picture file that is the request's body, best first."""
    _, _, candidates = await _caption_body(request, studio, run)
    return {
        "caption": candidates[0].text,
        "candidates": [{"caption": each.text, "score": each.score} for each in candidates],
    }


@with_picture("/looks", response_model=schemas.Looks)
async def looks(
    request: Request, studio: TheStudio, run: RunName = None, candidate: Annotated[int, Query(ge=0)] = 0
) -> dict[str, Any]:
    """For each word of a candidate from /api/caption, the parts of the picture that made it more likely."""
    served, square, candidates = await _caption_body(request, studio, run)
    if candidate >= len(candidates):
        raise UserError(f"This picture has candidates 0 to {len(candidates) - 1}.")
    lights = await studio.lanes.looks.run(request, served.word_lights, square, candidates[candidate])
    words = [{"word": word, "light": light.astype(float).round(3).tolist()} for word, light in lights]
    return {"caption": candidates[candidate].text, "words": words}


@api.post("/post", response_model=schemas.Posts)
async def post(asked: schemas.PostRequest, request: Request, studio: TheStudio) -> dict[str, Any]:
    """From 1 to `n` posts, best first, about a line, a picture or both."""

    def check() -> tuple[Any, Any]:
        picture = None if asked.picture is None else uploads.checked(asked.picture)
        wanted = asked.model_dump(exclude={"picture", "seed"})
        return post_maker.check_request(picture, brand=studio.brand, **wanted)

    brief, pixels = await studio.lanes.pictures.run(request, check)
    posts = await studio.lanes.posts.run(request, studio.write_posts, brief, pixels, asked.n, asked.seed)
    return {"posts": [asdict(each) for each in posts]}


@api.post("/post/length")
def length(asked: schemas.LengthRequest, studio: TheStudio) -> schemas.Length:
    """A text's length, as the platform counts it."""
    platform = studio.brand.find_platform(asked.platform)
    return schemas.Length(length=platform.length(asked.text), limit=platform.limit, unit=platform.unit)


@api.post("/meme", response_model=schemas.Memes)
async def meme(asked: schemas.MemeRequest, request: Request, studio: TheStudio) -> dict[str, Any]:
    """Up to `count` memes for a sentence, best first. /api/meme/draw gives one at full size."""

    def with_preview(candidate: meme_maker.Candidate) -> dict[str, Any]:
        encoded = base64.b64encode(uploads.small_jpeg(candidate.meme.frames[0], TILE_SIDE)).decode()
        return candidate.summary() | {"preview": f"data:image/jpeg;base64,{encoded}"}

    def make() -> list[dict[str, Any]]:
        return [with_preview(candidate) for candidate in studio.make_memes(**asked.model_dump())]

    meme_maker.check_request(asked.text, asked.emotion, asked.count)
    return {"memes": await studio.lanes.memes.run(request, make)}


@api.post("/meme/draw", **GIVES_PICTURE)
async def draw(asked: schemas.DrawRequest, request: Request, studio: TheStudio) -> Response:
    """A caption, word for word, on a template. A GIF moves if the template does."""

    def encoded() -> bytes:
        drawn = studio.memes.draw(asked.caption, asked.template, animated=asked.format == "gif")
        with TemporaryDirectory() as folder:
            save(drawn, path := Path(folder, f"meme.{asked.format}"))
            return path.read_bytes()

    media_type = f"image/{asked.format.replace('jpg', 'jpeg')}"
    return Response(await studio.lanes.memes.run(request, encoded), media_type=media_type)


async def _caption_body(request: Request, studio: Studio, run: str | None) -> tuple[ServedRun, Any, list[Any]]:
    served, upload = studio.find_run(run), await uploads.from_body(request)
    square = await studio.lanes.pictures.run(request, lambda: load_square(uploads.checked(upload), served.loaded_size))
    return served, square, await asyncio.wrap_future(served.batcher.submit(square))
