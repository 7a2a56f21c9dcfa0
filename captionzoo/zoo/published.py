"""Pretrained models that both a config and its users name. Importing this needs no Keras."""

SIGLIP = "google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
