"""Fine-tuning a writer on a table of posts."""
