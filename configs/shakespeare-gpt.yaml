# A small transformer that writes character by character. Give it a text: data.source=FILE.
data:
  source: FILE  # as in: singa train shakespeare-gpt data.source=FILE
  task: language_model
  tokenizer: characters
  length: 64
  batch_size: 12
  validation: none
  test: 0.1
net:
  model: gpt
updater:
  type: adamw
  learning_rate: 3e-3
  beta2: 0.99
  weight_decay: 0.1
  schedule: {type: cosine, warmup_steps: 100}
  constraint: {type: clip_global_norm, threshold: 1}
train:
  steps: 2400
evaluation:
  every_epochs: 0
