# Written by `sweep run`. To change the sweep, edit your own sweep file.
format_version: 2
name: kept
workdir: /project
command:
- sh
- train.sh
- ${lr}
- ${batch_size}
- ${sweep.trial_dir}
env: {}
space:
  parameters:
    lr:
      when: null
      flag: null
      false_flag: null
      new: false
      spread: false
      omit_null: false
      kind: choice
      choices:
      - 0.02
      - 0.05
      - 0.1
      - 0.15
      - 0.2
      - 0.4
      - 0.8
      weights: null
    batch_size:
      when: null
      flag: null
      false_flag: null
      new: false
      spread: false
      omit_null: false
      kind: choice
      choices:
      - 32
      - 128
      weights: null
  constraints: []
compare: []
objective:
  metric: val_acc
  goal: maximize
  aggregate: last
  target: null
other_objectives: []
require:
- loss < 0.9
budget:
  trials: null
  time: null
  gpu_hours: null
  patience: null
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
  kind: auto
  grace: null
  bands: []
  eta: 3.0
  strict: true
seeds: 1
repeats: 0
finalists: 1
warm_start: []
roles:
  lr: lr
  batch_size: batch_size
lr_rule: null
lr_slide: 0.0
baselines:
- variant: baseline
  params:
    lr: 0.1
    batch_size: 32
variants: []
base: null
base_settings: {}
metric_files: []
patterns: []
timeout: null
stall_timeout: null
retries: 2
on_retry: restart
resume:
  args: []
  checkpoint: saved
  grace: 30.0
disk:
  keep_best: null
  bulky: 1000000
  min_free: null
encoding: null
outputs: []
on_doubt: warn
notify: []
slurm: null
wandb: false
nested: {}
wandb_labels: {}
hydra: false
hooks: []
