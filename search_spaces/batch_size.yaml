# What does a larger batch cost, once its learning rate and warmup are tuned?
command: >-
  ${sweep.python} ../runners/train_digits.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
variants: configs/digits.yaml
derive: [lr, batch_size]
space:
  lr_warmup_epochs: [0, 3]  # with or without; warmup.yaml compares lengths
compare: [batch_size]
objective: {metric: valid/acc, goal: maximize}
repeats: 3
budget: {trials: 55}
resources: {gpus: 0, cpus: 1}
