# Oversubscription: 128 GPUs, two servers on each leaf. 16 spines are 1:1, and 4 are 4:1.
# docs/clusters.md has the commands and what they show.
fabric:
  topology: clos
  leaves: 8
  hosts_per_leaf: 16
  spines: 16
  gpus_per_domain: 8
  link: {rate: 400Gbps, delay: 500ns}
routing: {policy: adaptive}
workload: # one after the other
  - {name: alltoall, kind: alltoall, size: 16MiB}
  - {name: hierarchical, kind: allreduce, algorithm: hierarchical, size: 64MiB, start: 5ms}
  - {name: ring, kind: allreduce, algorithm: ring, size: 64MiB, start: 10ms}
