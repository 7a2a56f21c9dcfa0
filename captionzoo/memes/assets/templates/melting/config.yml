emotions: [fear]
best_for: [this-is-fine, that-feeling-when]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
