"""What one request may bring, and how many may wait. docs/web.md states the same."""

MAX_UPLOAD_BYTES = 32_000_000
MAX_TEXT_BYTES = 100_000  # of a request that holds neither a picture nor a folder's captions
LARGE_ROUTES = (
    "/api/caption",
    "/api/caption/file",
    "/api/preview",
    "/api/looks",
    "/api/post",
    "/api/meme",
    "/api/meme/draw",
)
STALL_SECONDS = 10  # that an upload may be silent for, or fall behind the slowest rate by
SLOWEST_BYTES_A_SECOND = 5_000
MAX_PIXELS = 65_000_000
LARGE_PIXELS = 16_000_000  # pictures with more are decoded one at a time
MAX_PHOTOS = 5_000  # on the page, and in one file of captions
MAX_POSTS = 6
MAX_MEMES = 12

# Requests that are being uploaded, waiting or served.
QUEUES = {
    "/api/caption": 64,
    "/api/caption/file": 4,
    "/api/preview": 16,
    "/api/looks": 4,
    "/api/post": 4,
    "/api/post/check": 64,
    "/api/post/length": 64,
    "/api/meme": 16,
    "/api/meme/draw": 16,
    "/api/meme/template": 16,
}
