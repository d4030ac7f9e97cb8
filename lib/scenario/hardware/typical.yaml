# A cluster that nobody has tuned: servers with NVLink and ConnectX NICs, running NCCL.
# It lies under every scenario. Each figure is marked as published, fitted or assumed.

fabric:
  scale_up:
    rate: 3600Gbps   # published: NVLink 4 gives an H100 900 GB/s, both ways together (NVIDIA H100 datasheet)
    relay: true      # published: PXN is on unless NCCL_PXN_DISABLE is set (NCCL user guide)

nic:
  dcqcn:
    preset: nvidia   # published: the default DCQCN parameters of NVIDIA's ConnectX adapters
  # Published: NCCL_IB_RETRY_CNT is 7, and NCCL_IB_TIMEOUT is 20, which is 4.3 s (NCCL user guide).
  give_up_after: 30s

workload:
  order: topology    # published: NCCL builds its rings and trees from the topology
  channels: per-nic  # published: NCCL searches for enough channels to fill every NIC
  skew: 1us          # assumed: no two GPUs launch a kernel in the same instant
