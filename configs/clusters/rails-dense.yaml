# Rail-optimized or rail-only, for a dense model: 8 servers, with a leaf for each rail.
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
    model: llama3-8b
    shape: {layers: 2, vocabulary: 0}
    tp: 8
    bucket: 32MiB
    global_batch: 64
    flops: 400TFLOPS
    peak_flops: 989TFLOPS
