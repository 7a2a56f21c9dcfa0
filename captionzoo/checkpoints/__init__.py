"""Run folders, SavedModel export and the bundled models."""
