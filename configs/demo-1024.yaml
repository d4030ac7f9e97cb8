# An all-reduce over 1,024 hosts on a non-blocking 400G Clos. Its ranks are shuffled, as when a job
# knows nothing of the topology, so the largest exchanges cross the spines. There is room for every
# flow, and what slows one down is a poor choice of path. With `order: topology` the largest
# exchanges stay under a leaf, and the policy matters far less.
#
#   railfab run configs/demo-1024.yaml --policy ecmp,spray
fabric:
  topology: clos
  leaves: 32
  hosts_per_leaf: 32
  spines: 32
  link: {rate: 400Gbps, delay: 1us}
workload:
  - {kind: allreduce, algorithm: halving-doubling, size: 1MiB, order: random}
