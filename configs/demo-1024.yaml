# 1,024 hosts on a non-blocking 400G Clos, each sending to one other at the same moment, as in one
# step of a collective whose ranks are scattered. There is room for every flow, so all that slows
# one down is a poor choice of path.
#
#   railfab run configs/demo-1024.yaml --policy ecmp,flowlet --seeds 3
fabric:
  topology: clos
  leaves: 32
  hosts_per_leaf: 32
  spines: 32
  link: {rate: 400Gbps, delay: 1us}
workload:
  - {kind: permutation, size: 4MiB}
