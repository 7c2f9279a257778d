# The net of mnist-cnn on Fashion-MNIST's clothes, which may be mirrored and take longer to learn.
extends: mnist-cnn
data:
  source: fashion-mnist
  augment: [flip]
train:
  epochs: 10
