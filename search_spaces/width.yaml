# Tunes small networks, to predict a larger one: sweep predict width hidden_units=256
command: >-
  ${sweep.python} ../runners/train_digits.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
variants: configs/widths.yaml
base: small
derive: []
space:
  hidden_units: [16, 24, 32, 48, 64]
  lr: {low: 0.01, high: 0.4, log: true}
compare: [hidden_units]
objective: {metric: valid/loss, goal: minimize}
repeats: 3
budget: {trials: 50}
resources: {gpus: 0, cpus: 1}
