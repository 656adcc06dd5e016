"""Launches as many tiny kernels as each line of input says, and prints the µs that one took."""
import sys
import time

import torch

x = torch.zeros(1, device="cuda").add_(1)
kineto = sys.argv[1:] and torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
if kineto:
    kineto.start()
for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        x.add_(1)
    torch.cuda.synchronize()
    print((time.perf_counter() - start) * 1e6 / int(line), flush=True)
if kineto:
    kineto.stop()
    kineto.export_chrome_trace(sys.argv[1])
