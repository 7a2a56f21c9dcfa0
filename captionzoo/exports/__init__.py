"""SavedModels, with their preprocessing in the graph."""
