"""One rank of a small DistributedDataParallel job over Gloo. record.sh starts four of them."""
import time

import torch
import torch.distributed as dist

STEPS, WIDTH, LAYERS, BATCH = 5, 512, 4, 64

torch.set_num_threads(1)
dist.init_process_group("gloo")  # The rank and the peers come from the environment.
torch.manual_seed(dist.get_rank())
layers = [torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU()) for _ in range(LAYERS)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(STEPS):
    time.sleep(0.5)  # Stands for loading a batch, and sets the steps apart in the capture.
    optimizer.zero_grad()
    model(torch.randn(BATCH, WIDTH)).square().mean().backward()
    optimizer.step()

if dist.get_rank() == 0:
    print(STEPS, "steps,", sum(4 * p.numel() for p in model.parameters()), "bytes of gradients each")
dist.barrier()
