# Rail-optimized or rail-only, for a mixture of experts: 8 servers, with a leaf for each rail.
# docs/clusters.md has the commands and what they show.
fabric:
  topology: rail
  domains: 8
  gpus_per_domain: 8
  hosts_per_leaf: 8
  spines: 8
  link: {rate: 400Gbps, delay: 500ns}
routing: {policy: adaptive}
workload:
  - kind: training
    model: deepseek-v3
    shape: {layers: 1, dense_layers: 0, vocabulary: 0}
    ep: 64
    algorithms: {dp: hierarchical}
    shrink: 6
    global_batch: 64
    flops: 400TFLOPS
    peak_flops: 989TFLOPS
