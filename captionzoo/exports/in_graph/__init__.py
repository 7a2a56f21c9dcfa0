"""The data pipeline's pictures and text again, in TensorFlow's own ops, so that a SavedModel needs nothing else."""
