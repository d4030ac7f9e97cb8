# PFC, credits or lossy spraying: 24 hosts send to one, while 32 others run an all-to-all through
# the same spines.
# docs/clusters.md has the commands and what they show.
fabric:
  topology: clos
  leaves: 8
  hosts_per_leaf: 8
  spines: 8
  link: {rate: 400Gbps, delay: 500ns}
switch: {buffer: 8MiB}
routing: {policy: adaptive}
workload:
  - {name: incast, kind: send, from: "8-55:2", to: 0, size: 4MiB}
  - {name: bystanders, kind: alltoall, size: 32MiB, ranks: "1-63:2"}
