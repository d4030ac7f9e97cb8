# 64 hosts in 4 pods. Leaves and spines count per pod and cores in all, so each spine has 4 of the
# 16 cores, and two hosts in different pods have 16 paths between them.
#
#   railfab trace configs/three-tier.yaml host0 host63
fabric:
  topology: clos
  pods: 4
  leaves: 4
  hosts_per_leaf: 4
  spines: 4
  cores: 16
  link: {rate: 400Gbps, delay: 500ns}
  uplink: {delay: 1us}
switch:
  latency: 600ns
  overrides:
    core: {buffer: 128MiB, latency: 1us} # deep-buffered chassis
workload:
  - {kind: permutation, size: 4MiB}
