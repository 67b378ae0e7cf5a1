# Does half precision cost accuracy? On a CPU it is emulated, so it is slower, not faster.
command: >-
  ${sweep.python} ../runners/train_digits.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
variants: configs/digits.yaml
base: bs64
derive: [lr, amp]
compare: [enable_amp]
objective: {metric: valid/acc, goal: maximize}
repeats: 4
budget: {trials: 22}
resources: {gpus: 0, cpus: 1}
