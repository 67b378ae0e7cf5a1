# Tunes small networks, to predict a larger one: sweep predict width hidden_units=512
command: >-
  ${sweep.python} ../runners/train_digits.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
variants: configs/widths.yaml
base: small
derive: []
space:
  hidden_units: [16, 32, 64, 128]
  lr: {low: 0.02, high: 0.5, log: true}
compare: [hidden_units]
objective: {metric: valid/loss, goal: minimize}
repeats: 3
budget: {trials: 44}
resources: {gpus: 0, cpus: 1}
