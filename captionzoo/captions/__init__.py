"""The captioning job."""
