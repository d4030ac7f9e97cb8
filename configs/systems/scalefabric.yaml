# Sugon's scaleFabric, a lossless RDMA fabric: 160 GPUs on six switches. Rates here are one way. A
# figure is assumed unless it is marked as published.
#
# Published: a switch has 80 ports and 64 Tb/s two-way, which is 80 x 400 Gb/s one way, and a
# message takes under 1 us end to end. How that time is spent is assumed: across a spine, four
# cables of 50 ns and three switches of 250 ns. A run times a message until it is acknowledged, and
# so reports twice that.
#
#   railfab run configs/systems/scalefabric.yaml
fabric:
  topology: clos       # assumed
  leaves: 4            # assumed
  hosts_per_leaf: 40   # assumed: half of the 80 ports
  spines: 2            # assumed
  uplink: {count: 20}  # assumed: non-blocking
  link:
    rate: 400Gbps      # published
    delay: 50ns        # assumed
  gpus_per_domain: 8   # assumed
  scale_up: {rate: 1600Gbps, delay: 500ns} # assumed
switch:
  flow_control: credits # published: lossless; assumed: by credits, as in InfiniBand
  latency: 250ns       # assumed
routing: {policy: adaptive} # assumed
nic: {congestion_control: none} # assumed
workload:
  - {kind: allreduce, algorithm: hierarchical, size: 32MiB}
