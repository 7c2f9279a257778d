# A CNN of five convolutions on CIFAR-10, sized for a laptop.
data:
  source: cifar10
  batch_size: 128
  augment: [{type: random_crop, padding: 2, border: reflect}, flip]
net:
  layers:
    - {type: conv, filters: 32, padding: 1, bias: false}
    - batch_norm
    - relu
    - {type: conv, filters: 64, padding: 1, bias: false}
    - max_pool
    - batch_norm
    - relu
    - {type: conv, filters: 128, padding: 1, bias: false}
    - max_pool
    - batch_norm
    - relu
    - {type: conv, filters: 128, padding: 1, bias: false}
    - batch_norm
    - relu
    - {type: conv, filters: 256, padding: 1, bias: false}
    - batch_norm
    - relu
    - global_avg_pool
    - dense
loss: {type: softmax_cross_entropy, label_smoothing: 0.1}
updater:
  type: nesterov
  learning_rate: 0.15
  weight_decay: 5e-4
  schedule: {type: linear, warmup_epochs: 0.5}
train:
  epochs: 5
