"""Fine-tuning the scorer behind CLIPScore."""
