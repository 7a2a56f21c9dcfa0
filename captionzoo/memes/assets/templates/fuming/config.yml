emotions: [anger]
best_for: [am-i-the-only-one, change-my-mind, are-you-kidding-me]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
