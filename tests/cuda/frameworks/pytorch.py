"""pytorch.py eager|graph|compile: trains a small model on two streams, and prints its losses."""

import sys

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
forward = torch.compile(model) if sys.argv[1] == "compile" else model
batch = torch.zeros(1024, 256, device="cuda")


def step():
    optimizer.zero_grad()
    loss = (forward(batch) - batch[:, :1]).square().mean()
    loss.backward()
    optimizer.step()
    return loss


with torch.cuda.stream(torch.cuda.Stream()):
    step()
torch.cuda.synchronize()
if sys.argv[1] == "graph":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

for _ in range(200):
    with torch.cuda.nvtx.range("step"):
        batch.copy_(torch.randn(1024, 256).pin_memory(), non_blocking=True)
        if sys.argv[1] == "graph":
            graph.replay()
        else:
            loss = step()
        print(loss.item())
