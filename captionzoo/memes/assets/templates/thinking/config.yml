emotions: [neutral]
best_for: [not-sure-if, too-afraid-to-ask, asking-for-a-friend]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
