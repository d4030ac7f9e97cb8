# TP or EP across domains: two layers of a mixture of experts on 8 servers, with TP 8 and EP 8.
# Whichever comes first in `placement` stays inside a server.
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
    model: mixtral-8x7b
    shape: {layers: 2, vocabulary: 0}
    tp: 8
    ep: 8
    placement: tp-ep-dp
    global_batch: 16
    flops: 400TFLOPS
    peak_flops: 989TFLOPS
