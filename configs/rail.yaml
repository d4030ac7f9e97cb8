# 8 servers of 8 GPUs, rail-optimized: GPU g of every server is on leaf g. Hosts count server by
# server, so host0 and host8 share a leaf, and host1 and host8 do not. Traffic for another rail is
# relayed over NVLink to the sender's NIC on that rail; without relaying it crosses a spine.
#
#   railfab run configs/rail.yaml --sweep fabric.scale_up.relay=true,false
fabric:
  topology: rail
  domains: 8
  gpus_per_domain: 8
  hosts_per_leaf: 8
  spines: 8
  link: {rate: 400Gbps, delay: 1us}
workload:
  - {name: along-rail-0, kind: allreduce, size: 16MiB, ranks: "0-63:8"} # never leaves leaf0
  - {name: across-rails, kind: allreduce, size: 16MiB, ranks: "1-63:9"} # every step changes rail
