# Variants for runners/train_digits.py that differ in width.

small: &small
  hidden_units: 16
  hidden_layers: 1
  batch_size: 64
  lr: 0.05
  lr_warmup_epochs: 1
  enable_amp: false
  max_epochs: 4
  momentum: 0.9
  weight_decay: 0.0005
  train_samples: 8192
  valid_samples: 4000

# Never run by width.yaml. Give it the learning rate that `sweep predict width hidden_units=512` names.
large:
  <<: *small
  hidden_units: 512
