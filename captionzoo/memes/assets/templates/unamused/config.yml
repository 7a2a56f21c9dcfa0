emotions: [anger]
best_for: [that-would-be-great, bad-time, are-you-kidding-me]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
