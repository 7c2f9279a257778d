# The job of this run, as singa resolved it.
seed: 0
device: reference
precision: auto
data:
  source: /project/table/cars.csv
  validation: 0.25
  batch_size: 4
  shuffle: true
  balance: false
  normalize: auto
  augment: []
  task: auto
  layout: auto
  target: price
  ignore: []
  skip_bad_files: false
net:
  layers:
    - {type: dense, units: 5}
    - layer_norm
    - tanh
    - {type: dropout, rate: 0.1}
    - dense
  freeze: []
updater:
  type: sgd
  learning_rate: 0.01
  weight_decay: 0.0
  momentum: 0.9
  rate_in_velocity: false
  dampening: 0.0
  dampen_first_step: false
  nesterov: false
train:
  epochs: 3.0
  deterministic: false
  winograd: true
evaluation:
  flip: false
  shift: 0
snapshot:
  every_steps: 5
  every_minutes: 10.0
  every_epochs: 1
log:
  every_steps: 5
  report: false
cluster:
  mode: plain
  bucket_size: 2097152
  sync_batch_norm: false
