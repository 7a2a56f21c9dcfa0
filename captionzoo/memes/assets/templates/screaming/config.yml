emotions: [fear]
best_for: [everywhere, that-feeling-when, nope]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
