emotions: [joy]
best_for: [success, i-dont-always, what-if-i-told-you]
text:
- {anchor_y: 0.01, scale_y: 0.24}
- {anchor_y: 0.75, scale_y: 0.24}
