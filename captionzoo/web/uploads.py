"""Pictures on their way in and out. They are only ever held in memory."""

import io

from fastapi import HTTPException, Request
from PIL import Image

from captionzoo.data_pipeline.pictures import FORMATS, load_image
from captionzoo.web.limits import MAX_PIXELS

PREVIEW_SIDE = 1024


async def from_body(request: Request) -> bytes:
    # A form's parser would spool a large upload to disk.
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the picture itself as the body, not a form: curl --data-binary @photo.jpg")
    return await request.body()


def checked(upload: bytes) -> bytes:
    if _has_too_many_pixels(upload):
        raise HTTPException(413, f"The picture has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")
    return upload


def preview(upload: bytes) -> bytes:
    return small_jpeg(Image.fromarray(load_image(checked(upload))), PREVIEW_SIDE)


def small_jpeg(picture: Image.Image, side: int) -> bytes:
    picture.thumbnail((side, side))
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=88)
    return encoded.getvalue()


def _has_too_many_pixels(upload: bytes) -> bool:
    try:
        with Image.open(io.BytesIO(upload), formats=FORMATS) as header:
            return header.width * header.height > MAX_PIXELS
    except Exception as error:  # any other fault is left to the loader, which names it
        return isinstance(error, Image.DecompressionBombError)
