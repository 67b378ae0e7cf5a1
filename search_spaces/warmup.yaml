# Does warmup help at the largest batch size, when each length gets its own best learning rate?
command: >-
  ${sweep.python} ../runners/train_digits.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
variants: configs/digits.yaml
base: bs256-warmup
derive: [lr, warmup]
compare: [lr_warmup_epochs]
objective: {metric: valid/acc, goal: maximize}
repeats: 5
budget: {trials: 42}
resources: {gpus: 0, cpus: 1}
