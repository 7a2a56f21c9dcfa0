emotions: [sadness]
best_for: [bad-luck, one-does-not-simply, bad-time]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
