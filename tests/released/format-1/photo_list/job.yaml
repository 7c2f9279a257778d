data:
  batch_size: 4
  fit: pad
  image_size: 8
  source: list.csv
  validation: 0.25
device: reference
evaluation:
  flip: true
log:
  every_steps: 5
  report: false
net:
  layers:
  - filters: 3
    stride: 2
    type: conv
  - batch_norm
  - relu
  - dense
snapshot:
  every_steps: 5
train:
  epochs: 3
updater:
  momentum: 0.9
