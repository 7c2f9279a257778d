# The job of this run, as singa resolved it.
seed: 0
device: reference
precision: auto
data:
  source: quickstart
  validation: auto
  batch_size: 100
  shuffle: true
  balance: false
  normalize: auto
  augment: [flip]
  task: auto
  layout: auto
  ignore: []
  skip_bad_files: false
net:
  layers:
    - {type: conv, name: conv1, bias: false, filters: 2, kernel: 4, stride: 4}
    - {type: batch_norm, name: bn1}
    - relu
    - max_pool
    - {type: dropout, rate: 0.1}
    - {type: dense, name: head}
  freeze: []
updater:
  type: adam
  learning_rate: 0.03
  weight_decay: 0.0
  schedule:
    type: step
    gamma: 0.5
    every_steps: 5
  ema: 0.5
  epsilon: 1.0e-08
  epsilon_inside_root: false
  beta1: 0.9
  beta2: 0.999
train:
  steps: 7
  deterministic: false
  winograd: true
evaluation:
  every_epochs: 1
  flip: false
  shift: 0
snapshot:
  every_minutes: 10.0
  every_epochs: 1
log:
  every_steps: 100
  report: false
  tensorboard: false
cluster:
  mode: plain
  bucket_size: 2097152
  sync_batch_norm: false
