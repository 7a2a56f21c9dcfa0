"""Pictures on their way in and out. They are only ever held in memory."""

import io

from fastapi import HTTPException, Request
from PIL import Image

from captionzoo.data_pipeline.pictures import FORMATS
from captionzoo.web.lanes import Lane, Lanes
from captionzoo.web.limits import LARGE_PIXELS, MAX_PIXELS


async def from_body(request: Request) -> bytes:
    """The picture file that is a request's body."""
    # A form's parser would spool a large upload to disk.
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the picture itself as the body, not a form: curl --data-binary @photo.jpg")
    return await request.body()


async def lane_for(upload: bytes, lanes: Lanes) -> Lane:
    """Where to decode a picture of this size. The work there should give back something small."""
    pixel_count = await lanes.pictures.run(_pixel_count, upload)
    if pixel_count > MAX_PIXELS:
        raise HTTPException(413, f"The picture has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")
    return lanes.large_pictures if pixel_count > LARGE_PIXELS else lanes.pictures


def jpeg(picture: Image.Image) -> bytes:
    """The pixels alone, without the picture's metadata."""
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=88, comment=b"")
    return encoded.getvalue()


def _pixel_count(upload: bytes) -> float:
    try:
        with Image.open(io.BytesIO(upload), formats=FORMATS) as header:
            return header.width * header.height
    except Image.DecompressionBombError:
        return float("inf")
    except Exception:  # any other fault is left to the loader, which names it
        return 0
