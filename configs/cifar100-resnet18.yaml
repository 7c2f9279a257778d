# The recipe of cifar10-resnet18 on CIFAR-100.
extends: cifar10-resnet18
data:
  source: cifar100
metrics: [accuracy, {type: top_k, k: 5}]
