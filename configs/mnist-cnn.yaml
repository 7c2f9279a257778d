# Two convolutions and two dense layers on MNIST's handwritten digits.
data:
  source: mnist
net:
  model: cnn
updater:
  type: sgd
  learning_rate: 0.03
  momentum: 0.9
  weight_decay: 2e-4
  schedule: {type: cosine, warmup_epochs: 0.2}
train:
  epochs: 4
