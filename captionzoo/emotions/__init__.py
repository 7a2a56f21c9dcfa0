"""Sentences to labels: emotions, or whatever a table's labels are."""
