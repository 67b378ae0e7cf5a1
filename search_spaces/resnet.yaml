# A ResNet at global batch sizes from 128 to 2048. Needs PyTorch; set CIFAR100_DIR to train on CIFAR-100.
# A trial takes one GPU where there are any, else a CPU.
command: >-
  ${sweep.python} ../runners/train_resnet.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
  --checkpoint ${sweep.trial_dir}/checkpoint.pt
variants: configs/resnet.yaml
base: bs128
derive: [lr, batch_size, warmup]
compare: [batch_size]
objective: {metric: valid/acc, goal: maximize}
budget: {trials: 40}
on_retry: resume
