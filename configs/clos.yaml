# A small non-blocking Clos: 16 hosts on 4 leaves, each leaf joined to each of 4 spines. Every key
# outside `fabric` has a default; docs/scenario.md lists them all.
#
#   railfab run configs/clos.yaml --policy ecmp,flowlet
fabric:
  topology: clos
  leaves: 4
  hosts_per_leaf: 4
  spines: 4
  link: {rate: 400Gbps, delay: 1us}
workload:
  - {kind: alltoall, size: 16MiB} # each rank holds 16 MiB, and sends 1 MiB to each other
