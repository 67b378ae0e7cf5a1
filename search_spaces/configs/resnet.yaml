# Variants for runners/train_resnet.py. The batch size is global: the processes of a run divide it among them.

bs128: &bs128
  batch_size: 128
  lr: 0.1
  per_gpu: false
  lr_warmup_epochs: 0
  enable_amp: false
  channels_last: true
  max_epochs: 40
  momentum: 0.9
  weight_decay: 0.0005
  digits_samples: 4096  # the size of the training set when there is no CIFAR-100

bs128-amp:
  <<: *bs128
  enable_amp: true

# lr = 0.1 * sqrt(batch_size / 128)
bs256:
  <<: *bs128
  batch_size: 256
  lr: 0.1414

bs512:
  <<: *bs128
  batch_size: 512
  lr: 0.2

bs1024-warmup:
  <<: *bs128
  batch_size: 1024
  lr: 0.2828
  lr_warmup_epochs: 8

bs2048-warmup:
  <<: *bs128
  batch_size: 2048
  lr: 0.4
  lr_warmup_epochs: 16
