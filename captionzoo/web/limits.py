"""What one request may bring, and how many may wait. docs/web.md states the same."""

MAX_UPLOAD_BYTES = 32_000_000
MAX_TEXT_BYTES = 100_000  # of a request that holds no picture
PICTURE_ROUTES = ("/api/caption", "/api/preview", "/api/looks", "/api/post")
MAX_PIXELS = 65_000_000
MAX_POSTS, MAX_MEMES = 6, 12

# Requests that are being uploaded, waiting or served.
QUEUES = {
    "/api/caption": 64,
    "/api/preview": 16,
    "/api/looks": 4,
    "/api/post": 4,
    "/api/post/length": 64,
    "/api/meme": 16,
    "/api/meme/draw": 16,
}
