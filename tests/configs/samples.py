import json

SECTIONS = """
default: &BASE
  lr: !!float 0.03
  weight_decay: 2e-4
  batch_size: 32
  valid_batch_size: 500
  warmup_epochs: 0
  max_epochs: 40
  use_amp: !!bool False
  data_dir: './data'
  resume_from: None
  log_to_screen: True
  enable_profiling: False

b128: &B128
  <<: *BASE
  lr: 0.06
  batch_size: 128
  use_amp: True

b128-trace:
  <<: *B128
  batch_size: 100
  enable_profiling: True
  max_epochs: 1

b512:
  <<: *BASE
  lr: 0.12
  batch_size: 512
  warmup_epochs: 3
  max_epochs: 50
  weight_decay: 1e-3
  data_dir: /scratch/data
  log_to_screen: False
"""

HYDRA = {
    "conf/config.yaml": """
        defaults:
          - _self_
          - optimizer: sgd
          - model: small
          - hooks: [timer, saver]
          - optimizer@second: sgd
          - optional local: mine
          - experiment: null
          - override hydra/job_logging: disabled
        loader: {batch_size: 16}
        epochs: 3
        shown_lr: ${optimizer.lr}
        """,
    "conf/optimizer/sgd.yaml": "kind: sgd\nlr: 0.2\nmomentum: 0.8\n",
    "conf/optimizer/adam.yaml": "kind: adam\nlr: 2e-3\n",
    "conf/model/small.yaml": "defaults:\n  - block: plain\nwidth: 8\n",
    "conf/model/large.yaml": "defaults:\n  - small\n  - override block: gated\nwidth: 64\n",
    "conf/model/block/plain.yaml": "act: relu\n",
    "conf/model/block/gated.yaml": "# @package model.gate\nact: silu\n",
    "conf/hooks/timer.yaml": "timer: {every: 2}\n",
    "conf/hooks/saver.yaml": "# @package _global_\nsaver: {keep: 1}\n",
    "conf/experiment/quick.yaml": """
        # @package _global_
        defaults:
          - override /optimizer: adam
        loader: {batch_size: 32}
        """,
    "conf/experiment/big/wide.yaml": """
        # @package _global_
        defaults:
          - /experiment/quick
          - override /model: large
          - override /hooks: timer
        optimizer: {lr: 4e-3}
        loader: {batch_size: 64}
        """,
}


def folder_of(*configs):
    return {f"configs/v{number}.json": json.dumps(config) for number, config in enumerate(configs)}
