# A GAN of dense layers that draws handwritten digits.
data:
  source: mnist
  batch_size: 64
net:
  model: gan
loss: {type: adversarial, form: plain}
updater:
  type: adam
  learning_rate: 4e-4
  beta1: 0.5
  ema: 0.999
train:
  epochs: 24
evaluation:
  every_epochs: 4
