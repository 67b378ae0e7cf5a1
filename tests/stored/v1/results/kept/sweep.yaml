# Written by `sweep run`. To change the sweep, edit your own sweep file.
format_version: 1
name: kept
workdir: /project
command:
- sh
- train.sh
- ${lr}
- ${batch_size}
- ${sweep.seed}
- ${sweep.config}
- ${sweep.variant}
- ${floor}
env: {}
space:
  parameters:
    lr:
      when: null
      flag: null
      false_flag: null
      new: false
      kind: choice
      choices:
      - 0.1
      - 0.2
      - 0.4
      - 0.8
      weights: null
    batch_size:
      when: null
      flag: null
      false_flag: null
      new: false
      kind: choice
      choices:
      - 32
      - 128
      weights: null
    floor:
      when: null
      flag: null
      false_flag: null
      new: false
      kind: computed
      expr: lr / 100
  constraints:
  - lr * batch_size > 1
compare:
- batch_size
objective:
  metric: val_acc
  goal: maximize
  aggregate: best
  target: null
budget:
  trials: null
  time: null
  gpu_hours: null
resources:
  gpus: 0.0
  cpus: null
  nodes: 1
  custom: {}
  accelerator: null
sampler:
  kind: grid
  seed: null
pruner:
  kind: none
  grace: null
  bands: []
  eta: 3.0
  strict: true
repeats: 2
roles:
  lr: lr
  batch_size: batch_size
lr_rule:
  exponent: 0.5
  base_lr: 0.1
  base_batch_size: 32.0
lr_slide: 0.0
baselines:
- variant: base
  params:
    lr: 0.1
    batch_size: 32
- variant: wide
  params:
    lr: 0.2
    batch_size: 128
variants:
- nets.yaml
base: base
base_settings:
  lr: 0.1
  batch_size: 32
  epochs: 4
metric_files: []
patterns:
- regex: speed (?P<speed>\d+)
  after: null
timeout: null
stall_timeout: null
retries: 2
on_retry: restart
disk:
  keep_best: null
  bulky: 1000000
  min_free: null
wandb: false
nested: {}
