# A small CNN on 5,000 Fashion-MNIST pictures that ship with singa. It needs no network.
data:
  source: quickstart
  batch_size: 50
  augment: [flip]
net:
  layers:
    - {type: conv, filters: 16, kernel: 3, padding: 1, bias: false}
    - {type: max_pool, kernel: 2}
    - batch_norm
    - relu
    - {type: conv, filters: 32, kernel: 3, padding: 1, bias: false}
    - {type: max_pool, kernel: 2}
    - batch_norm
    - relu
    - flatten
    - {type: dropout, rate: 0.2}
    - dense
updater:
  type: sgd
  learning_rate: 0.03
  momentum: 0.9
  weight_decay: 5e-4
  schedule: {type: cosine, warmup_epochs: 0.5}
train:
  epochs: 5
