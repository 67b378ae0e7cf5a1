# How does the best learning rate move with the batch size?
command: >-
  ${sweep.python} ../runners/train_digits.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
variants: configs/digits.yaml
base: bs256-warmup  # so that every trial has the same warmup
derive: [lr, batch_size]
compare: [batch_size]
objective: {metric: valid/acc, goal: maximize}
budget: {trials: 40}
resources: {gpus: 0, cpus: 1}
