"""Launches a Triton kernel, which goes straight to the driver."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_index(cells, block: tl.constexpr):
    index = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(cells + index, tl.load(cells + index) + index)


cells = torch.zeros(1 << 16, dtype=torch.int64, device="cuda")
for _ in range(200):
    add_index[(64,)](cells, 1024)
    torch.cuda.synchronize()
print(cells.sum().item())
