"""Run folders, the ways to name them, and the bundled models."""
