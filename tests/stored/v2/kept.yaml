command: sh train.sh ${lr} ${batch_size} ${sweep.trial_dir}
space:
  lr: [0.02, 0.05, 0.1, 0.15, 0.2, 0.4, 0.8]
  batch_size: [32, 128]
baseline: {lr: 0.1, batch_size: 32}
objective: {metric: val_acc, goal: maximize}
require: loss < 0.9
sampler: grid
pruner: auto
resume: {checkpoint: saved}
resources: {gpus: 0}
