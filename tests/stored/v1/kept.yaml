command: sh train.sh ${lr} ${batch_size} ${sweep.seed} ${sweep.config} ${sweep.variant} ${floor}
variants: nets.yaml
space:
  lr: [0.1, 0.2, 0.4, 0.8]
  batch_size: [32, 128]
  floor: {expr: lr / 100}
constraints: [lr * batch_size > 1]
compare: [batch_size]
objective: {metric: val_acc, goal: maximize, aggregate: best}
metrics: {patterns: ['speed (?P<speed>\d+)']}
sampler: grid
repeats: 2
resources: {gpus: 0}
