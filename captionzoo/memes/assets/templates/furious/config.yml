emotions: [anger]
best_for: [y-u-no, am-i-the-only-one]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
