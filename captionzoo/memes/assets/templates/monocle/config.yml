emotions: [neutral]
best_for: [one-does-not-simply, i-dont-always, true-story]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
