# Trials that lag are paused instead of ended, and go on from their checkpoint if they look better later.
command: ${sweep.python} ../runners/train_resumable.py ${args} --output_dir ${sweep.trial_dir}
space:
  lr: {low: 0.001, high: 0.3, log: true}
  weight_decay: {low: 0.00001, high: 0.03, log: true}
objective: {metric: valid/acc, goal: maximize}
pruner: auto
resume:
  checkpoint: epoch*.npz
  args: --resume_from ${sweep.checkpoint}
budget: {trials: 24}
resources: {gpus: 0, cpus: 1}
