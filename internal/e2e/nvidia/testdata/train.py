"""Trains a small transformer, and prints a checksum of its weights."""
import argparse
import fcntl
import hashlib
import itertools
import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
import torch
from torch import nn
from torch.cuda import nvtx

parser = argparse.ArgumentParser()
parser.add_argument("how", choices=["eager", "graphs", "compile", "loader"])
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--plant", choices=["slower", "sync"], action="append", default=[])
parser.add_argument("--kineto", help="record the steps with PyTorch's profiler, into this file")
parser.add_argument("--die", type=int, help="be killed after this many steps")
args = parser.parse_args()

# Several of these run at once, and each has the GPU to itself for its steps.
turn = open(__file__)
fcntl.flock(turn, fcntl.LOCK_SH)
torch.manual_seed(0)
torch.backends.cuda.enable_flash_sdp(False)  # these three do not repeat bit for bit
torch.backends.cuda.enable_mem_efficient_sdp(False)
torch.backends.cuda.enable_cudnn_sdp(False)
torch.set_float32_matmul_precision("high")
layer = nn.TransformerEncoderLayer(512, 8, 2048, dropout=0, activation="gelu", batch_first=True).cuda()
model = torch.compile(layer) if args.how == "compile" else layer
optimizer = torch.optim.SGD(layer.parameters(), lr=0.01, momentum=0.9)
batch = torch.randn(16, 256, 512).cuda()
wave = torch.ones(60_000_000, device="cuda")[: 60_000_000 if "slower" in args.plant else 50_000_000]


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 16 * (args.steps + 3)

    def __getitem__(self, i):
        with nvtx.range("sample"):
            return torch.full((256, 512), i % 7.0).add_(torch.arange(512) / 512)


def train():
    optimizer.zero_grad()
    with nvtx.range("forward"):
        wave.sin_()
        loss = (model(batch) - batch).square().mean()
    if "sync" in args.plant:
        torch.cuda.synchronize()
    with nvtx.range("backward"):
        loss.backward()
    with nvtx.range("optimizer"):
        optimizer.step()


batches = itertools.repeat(None)
if args.how == "loader":
    batches = iter(torch.utils.data.DataLoader(Samples(), 16, num_workers=2, pin_memory=True))
side = torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(side if args.how == "graphs" else None):
    for _ in range(3):
        train()
torch.cuda.synchronize()
if args.kineto:  # before the capture, or CUPTI takes a graph's copies for kernels
    kineto = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    kineto.prepare_trace()
step = train
if args.how == "graphs":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        train()
    step = graph.replay

fcntl.flock(turn, fcntl.LOCK_EX)
torch.cuda.synchronize()
if args.kineto:
    kineto.start_trace()
with nvtx.range("training"):
    for i, loaded in zip(range(args.steps), batches):
        if i == args.die:
            os.kill(os.getpid(), 9)
        with nvtx.range("step"):
            if loaded is not None:
                batch.copy_(loaded, non_blocking=True)
            step()
    torch.cuda.synchronize()
if args.kineto:
    kineto.stop_trace()
weights = torch.cat([p.detach().flatten() for p in layer.parameters()]).cpu()
fcntl.flock(turn, fcntl.LOCK_UN)
if args.kineto:
    kineto.export_chrome_trace(args.kineto)
assert weights.isfinite().all()
print(hashlib.sha256(weights.numpy()).hexdigest())
