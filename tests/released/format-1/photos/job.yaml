data:
  augment:
  - flip
  - mixup
  batch_size: 4
  image_size: 8
  source: photos
  validation: 0.25
device: reference
log:
  every_steps: 5
  report: false
loss:
  class_weights:
    dog: 2
  label_smoothing: 0.1
metrics:
- accuracy
- f1
- k: 2
  type: top_k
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
