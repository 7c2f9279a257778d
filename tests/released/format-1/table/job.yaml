data:
  batch_size: 4
  source: cars.csv
  target: price
  validation: 0.25
device: reference
log:
  every_steps: 5
  report: false
net:
  layers:
  - type: dense
    units: 5
  - layer_norm
  - tanh
  - rate: 0.1
    type: dropout
  - dense
snapshot:
  every_steps: 5
train:
  epochs: 3
updater:
  momentum: 0.9
