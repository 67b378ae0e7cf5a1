"""A trainer that takes memory on its device, says where it is, and waits: hold.py NAME GIB GATE."""

import os
import sys
import time
from pathlib import Path

import torch

name, gib, gate = sys.argv[1:]
device = os.environ["DEVICE"]
held = torch.empty(int(float(gib) * 2**30), dtype=torch.uint8, device=device)
card = torch.cuda.get_device_properties(0).uuid if device == "cuda" else os.environ["CUDA_VISIBLE_DEVICES"]
Path(f"{name}.new").write_text(f"{card} {os.getpid()}")
os.replace(f"{name}.new", f"{name}.on")
while not os.path.exists(gate):
    time.sleep(0.1)
time.sleep(2)  # long enough to be measured
print("loss: 0.5")
