emotions: [joy]
best_for: [got-that-going, that-feeling-when, advice]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
