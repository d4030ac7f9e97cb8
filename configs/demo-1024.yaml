# An all-reduce over 1,024 hosts on a non-blocking 400G Clos. Ranks are dealt round the leaves, so
# the largest exchanges cross the spines. There is room for every flow: all that slows one down is
# a poor choice of path.
#
#   railfab run configs/demo-1024.yaml --policy ecmp,flowlet --seeds 3
fabric:
  topology: clos
  leaves: 32
  hosts_per_leaf: 32
  spines: 32
  link: {rate: 400Gbps, delay: 1us}
workload:
  - kind: allreduce
    algorithm: halving-doubling
    size: 2MiB
    # 0-1023:32 is every 32nd host from host 0: the first of each leaf.
    ranks: [0-1023:32, 1-1023:32, 2-1023:32, 3-1023:32, 4-1023:32, 5-1023:32, 6-1023:32,
            7-1023:32, 8-1023:32, 9-1023:32, 10-1023:32, 11-1023:32, 12-1023:32, 13-1023:32,
            14-1023:32, 15-1023:32, 16-1023:32, 17-1023:32, 18-1023:32, 19-1023:32, 20-1023:32,
            21-1023:32, 22-1023:32, 23-1023:32, 24-1023:32, 25-1023:32, 26-1023:32, 27-1023:32,
            28-1023:32, 29-1023:32, 30-1023:32, 31-1023:32]
