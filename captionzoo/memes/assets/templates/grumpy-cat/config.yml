emotions: [anger]
best_for: [bad-luck, that-would-be-great]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
