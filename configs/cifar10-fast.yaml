# CIFAR-10 to 94%, after Keller Jordan's airbench recipe with Muon (arXiv:2404.00498).
data:
  source: cifar10
  batch_size: 2000
  augment: [{type: flip, alternate: true}, {type: random_crop, padding: 2, border: reflect}]
net:
  layers:
    - {type: conv, name: whiten, filters: 24, kernel: 2, weight_init: whitening}
    - gelu
    - &narrow {type: conv, filters: 64, padding: 1, bias: false, weight_init: &start {type: identity, rest: fan_in}}
    - max_pool
    - &norm {type: batch_norm, scale: false, momentum: 0.4, epsilon: 1e-12}
    - gelu
    - *narrow
    - *norm
    - gelu
    - type: sequence
      name: wide
      repeat: 2
      layers:
        - &wide {type: conv, filters: 256, padding: 1, bias: false, weight_init: *start}
        - max_pool
        - {type: sequence, layers: [*norm, gelu, *wide, *norm, gelu]}
    - global_max_pool
    - {type: dense, name: head, bias: false, weight_init: {type: uniform, low: -1.732, high: 1.732}}
    - {type: scale, factor: 0.00390625}
  freeze: [whiten.weight]
loss: {type: softmax_cross_entropy, label_smoothing: 0.2}
updater:
  type: nesterov
  learning_rate: 106
  momentum: 0.85
  weight_decay: 3.7736e-5
  schedule: linear
  groups:
    - {match: [whiten.bias], schedule: {type: linear, epochs: 3}, freeze_after_epochs: 3}
    - {match: [head], optimizer: {type: nesterov, learning_rate: 1340, momentum: 0.85, weight_decay: 2.9851e-6}}
    - match: ["*conv*"]
      optimizer: {type: muon, learning_rate: 0.24, momentum: 0.6, weight_decay: 0, iterations: 3, normalize_weights: true}
train: {epochs: 9}
snapshot: {every_epochs: 9}
evaluation: {every_epochs: 0, flip: true, shift: 1}
