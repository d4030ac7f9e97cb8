# The fabric on which docs/policies.md compares the routing policies. The ring keeps its listed
# order, in which all eight hosts of a leaf send to the next leaf. In topology order only one would,
# and a policy would have next to nothing to decide.
#
#   railfab run configs/policies.yaml --policy ecmp,flowlet,spray,planned
fabric:
  topology: clos
  leaves: 4
  hosts_per_leaf: 8
  spines: 8
  link: {rate: 400Gbps, delay: 1us}
routing:
  controller_delay: 100us
nic:
  recovery: selective # the same NIC under every policy
  timeout: 200us
workload:
  - kind: allreduce
    algorithm: ring
    size: 32MiB
    order: listed
    ranks: [0, 8, 16, 24, 1, 9, 17, 25, 2, 10, 18, 26, 3, 11, 19, 27,
            4, 12, 20, 28, 5, 13, 21, 29, 6, 14, 22, 30, 7, 15, 23, 31]
