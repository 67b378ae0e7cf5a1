# Variants for runners/train_digits.py, kept as a project keeps them: one section a run, sharing a base.

base: &base
  batch_size: 16
  lr: 0.02
  lr_warmup_epochs: 0
  enable_amp: false
  max_epochs: 10
  momentum: 0.9
  weight_decay: 0.0005
  hidden_units: 64
  hidden_layers: 6
  train_samples: 8192
  valid_samples: 4000

# The learning rate follows the square root of the batch size. That is a guess, which lr_scaling.yaml puts to the test.
bs32:
  <<: *base
  batch_size: 32
  lr: 0.028

bs64: &bs64
  <<: *base
  batch_size: 64
  lr: 0.04

bs64-amp:
  <<: *bs64
  enable_amp: true

bs128-warmup:
  <<: *base
  batch_size: 128
  lr: 0.057
  lr_warmup_epochs: 1

bs256-warmup:
  <<: *base
  batch_size: 256
  lr: 0.08
  lr_warmup_epochs: 3
