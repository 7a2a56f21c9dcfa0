emotions: [fear, sadness]
forms: [prefer]
text:
- {anchor_x: 0.46, anchor_y: 0.03, scale_x: 0.53, scale_y: 0.44, color: '#15151f'}
- {anchor_x: 0.46, anchor_y: 0.53, scale_x: 0.53, scale_y: 0.44, color: '#15151f'}
