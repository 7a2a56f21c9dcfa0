"""Trained and pretrained models, ready to answer. More than one task uses each."""
