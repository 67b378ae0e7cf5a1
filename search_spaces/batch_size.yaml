# What does a larger batch cost, once its learning rate and warmup are tuned?
command: >-
  ${sweep.python} ../runners/train_digits.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
variants: configs/digits.yaml
derive: [lr, batch_size]
space:
  lr_warmup_epochs: [0, 1, 3, 9]  # the variants stop at 3, which may be too short
compare: [batch_size]
objective: {metric: valid/acc, goal: maximize}
repeats: 3
budget: {trials: 55}
resources: {gpus: 0, cpus: 1}
