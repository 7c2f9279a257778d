# ResNet-18 on CIFAR-10, with the usual recipe. It wants a GPU.
data:
  source: cifar10
  batch_size: 128
  augment: [{type: random_crop, padding: 4}, flip, {type: cutout, size: 12}]
net:
  model: resnet18-cifar
updater:
  type: nesterov
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 5e-4
  schedule: {type: cosine, warmup_epochs: 2}
train:
  epochs: 100
snapshot:
  every_epochs: 10  # An epoch on a GPU can be as short as the writing of one.
