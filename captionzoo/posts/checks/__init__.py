"""What holds for every post, and the repairs that make it hold."""
