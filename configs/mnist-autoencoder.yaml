# An auto-encoder that squeezes a handwritten digit into 16 numbers.
data:
  source: mnist
  batch_size: 128
net:
  model: {type: autoencoder, hidden: [256, 128], code: 16}
updater:
  type: adamw
  learning_rate: 2e-3
  schedule: {type: cosine, warmup_epochs: 0.2}
train:
  epochs: 8
