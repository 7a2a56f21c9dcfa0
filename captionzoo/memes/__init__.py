"""The meme job."""
