"""Beam search and sampling over any model that can step one token."""
