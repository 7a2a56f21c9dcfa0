"""Keras layers and models, one architecture a file. Uses keras.ops only and touches no files."""
