# A failed link: a step of data parallelism between 8 servers, each on a leaf of its own.
# docs/clusters.md has the commands and what they show.
fabric:
  topology: clos
  leaves: 8
  hosts_per_leaf: 8
  spines: 8
  gpus_per_domain: 8
  link: {rate: 400Gbps, delay: 500ns}
routing: {policy: planned}
nic: {recovery: selective} # as under adaptive, so that the two policies differ only in routing
workload:
  - kind: training
    model: llama3-8b
    shape: {layers: 2, vocabulary: 0}
    tp: 8
    global_batch: 16
    flops: 400TFLOPS
    peak_flops: 989TFLOPS
