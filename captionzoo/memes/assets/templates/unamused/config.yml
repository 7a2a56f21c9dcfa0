emotions: [anger, neutral]
best_for: [that-would-be-great, bad-time]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
