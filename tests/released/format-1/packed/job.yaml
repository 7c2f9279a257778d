data:
  batch_size: 4
  source: photos.bin
  validation: 0.25
device: reference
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
