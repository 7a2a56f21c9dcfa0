emotions: [fear]
best_for: [bad-time, too-afraid-to-ask, not-sure-if]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
