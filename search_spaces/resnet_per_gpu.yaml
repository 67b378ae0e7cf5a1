# The other habit: a batch of 128 per GPU, and a learning rate that the trainer multiplies by the number of GPUs.
# If that rule holds, the best `lr` is the same for each number. Needs PyTorch; set CIFAR100_DIR for CIFAR-100.
command: >-
  ${sweep.python} -m torch.distributed.run --nproc_per_node ${processes} --master_port ${sweep.port}
  --log_dir ${sweep.trial_dir}/torchrun ../runners/train_resnet.py
  --yaml_config ${sweep.config} --config ${sweep.variant} --seed ${sweep.seed}
  --checkpoint ${sweep.trial_dir}/checkpoint.pt
env:
  RES_OPTIONS: attempts:0  # no DNS for the trainer: torchrun would ask a name server about 127.0.0.1
variants: configs/resnet.yaml
base: bs128
derive: [lr]
space:
  processes: [1, 2, 4]
  per_gpu: true
  lr_warmup_epochs: 5
compare: [processes]
objective: {metric: valid/acc, goal: maximize}
budget: {trials: 24}
on_retry: resume
# So that this file runs anywhere, a trial's processes share one GPU, or the CPU. The arithmetic is the same.
# With four GPUs on a node, give each process its own:
# resources: {gpus: {expr: processes}, cpus: {expr: processes}}
