# Two LSTM layers that write character by character. Give them a text: data.source=FILE.
data:
  source: FILE  # as in: singa train shakespeare-lstm data.source=FILE
  task: language_model
  tokenizer: characters
  length: 64
  batch_size: 32
  validation: none
  test: 0.1
net:
  model: char-lstm
updater:
  type: adamw
  learning_rate: 5e-3
  weight_decay: 0.05
  schedule: {type: cosine, warmup_steps: 30}
  constraint: {type: clip_global_norm, threshold: 1}
train:
  steps: 700
evaluation:
  every_epochs: 0
