# How the slowest of 2,048 ranks sets the step: data parallelism over 256 servers. The model is
# tiny and its batch large, so that there are few gradients to carry and compute decides.
# docs/clusters.md has the commands and what they show.
fabric:
  topology: rail
  domains: 256
  gpus_per_domain: 8
  hosts_per_leaf: 32
  spines: 32
  link: {rate: 400Gbps, delay: 500ns}
routing: {policy: adaptive}
workload:
  - kind: training
    shape: {layers: 1, hidden: 512, heads: 8}
    micro_batch: 256
    algorithms: {dp: halving-doubling}
    flops: 400TFLOPS
    peak_flops: 989TFLOPS
