# A restricted Boltzmann machine of 1,000 hidden units, by one-step contrastive divergence.
data:
  source: mnist
  batch_size: 100
net:
  model: rbm
updater:
  type: sgd
  learning_rate: 0.02
  momentum: 0.9
  weight_decay: 2e-4
  schedule: cosine
train:
  epochs: 10
