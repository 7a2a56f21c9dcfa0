emotions: [neutral, joy]
best_for: [change-my-mind, i-dont-always, what-if-i-told-you, challenge-accepted]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
