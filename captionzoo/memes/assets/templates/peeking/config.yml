emotions: [fear]
best_for: [too-afraid-to-ask, brace-yourselves, asking-for-a-friend]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
