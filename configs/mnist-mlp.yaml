# One hidden layer on MNIST's handwritten digits.
data:
  source: mnist
net:
  model: mlp
updater:
  type: sgd
  learning_rate: 0.03
  momentum: 0.9
  weight_decay: 1e-4
  schedule: cosine
train:
  epochs: 10
