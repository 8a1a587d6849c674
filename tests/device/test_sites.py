"""The sites of CUDA calls, and NCCL's calls, on a real GPU."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest
from cuda_sites import assert_sites_are_as_marked
from harness import record
from nvidia_kit import compile_cuda, needs_gpu

pytestmark = needs_gpu

DISTRIBUTED = """
import torch, torch.distributed as dist
store = dist.FileStore("store", 1)
dist.init_process_group("nccl", store=store, rank=0, world_size=1, device_id=torch.device("cuda", 0))
cells = torch.ones(1000, device="cuda")
dist.all_reduce(cells)
dist.broadcast(cells.half(), 0)
dist.all_gather_into_tensor(torch.empty_like(cells), cells)
received = torch.zeros(10, device="cuda")
exchange = [dist.P2POp(dist.isend, cells[:10], 0), dist.P2POp(dist.irecv, received, 0)]
for request in dist.batch_isend_irecv(exchange):
    request.wait()
dist.all_reduce(cells.double(), group=dist.new_group([0]))
def wait_for_device():
    torch.cuda._sleep(500_000_000)
    torch.cuda.synchronize()
wait_for_device()
print(received.sum().item())
dist.destroy_process_group()
"""


@pytest.mark.parametrize(("level", "runtime"), [("-O0", "static"), ("-O2", "static"), ("-O2", "shared")])
def test_site_is_the_users_line(tmp_path, level, runtime):
    flags = ["-g", level, f"-cudart={runtime}", "--extended-lambda", "-DHAS_DRIVER", "-lcuda"]
    flags.append(f"-Xlinker=-rpath={Path(shutil.which('nvcc')).resolve().parents[1] / 'lib64'}")
    trace = record(tmp_path, compile_cuda("sites", tmp_path, *flags))
    assert_sites_are_as_marked(trace, "sites.cu", "op in ('launch', 'wait')", mark="(?:driver )?site")


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_torch_distributed(tmp_path):
    loopback = {**os.environ, "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
    trace = record(tmp_path, sys.executable, "-c", DISTRIBUTED, env=loopback)
    assert trace.result.stdout.splitlines()[-1] == "10.0"
    summary = """select api, name, object, left(site, 70), count(*) from calls
                 where api in ('nccl', 'cuda') group by all order by all"""
    print(*trace.sql(summary), sep="\n")

    transfers = trace.sql(
        """select name, bytes, peer, sequence, object from calls
           where api = 'nccl' and op != 'other' order by start_ns"""
    )
    assert [row[:4] for row in transfers] == [
        ("ncclAllReduce", 4000, None, 0),
        (transfers[1][0], 2000, 0, 1),
        ("ncclAllGather", 4000, None, 2),
        ("ncclSend", 40, 0, None),
        ("ncclRecv", 40, 0, None),
        ("ncclAllReduce", 8000, None, 0),
    ]
    assert transfers[1][0] in ("ncclBcast", "ncclBroadcast")
    *world, group = [row[4] for row in transfers]
    assert len(set(world)) == 1 and world[0] and group not in (None, world[0])

    launchers = trace.sql("select site from calls where name = 'cudaLaunchKernel'")
    assert launchers and not [
        site for (site,) in launchers if not site or site.startswith(("cuda", "libcu", "__device_stub"))
    ]
    assert "runtime_unseen" not in trace.diagnostics()
    longest = "select site from calls where name = 'cudaDeviceSynchronize' order by dur_ns desc limit 1"
    assert trace.value(longest) == "wait_for_device"
