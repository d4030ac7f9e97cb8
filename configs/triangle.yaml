# A fabric that lists its own nodes and links: three switches in a triangle, one side of it slow.
# Routes are shortest paths by hops, so the slow side carries what goes between its two ends.
#
#   railfab run configs/triangle.yaml
fabric:
  topology: graph
  link: {rate: 100Gbps, delay: 1us}
  nodes: {hosts: 6, switches: [west, north, east]}
  links:
    - [host0-1, west]
    - [host2-3, north]
    - [host4-5, east]
    - {between: [west, north], count: 2}
    - {between: [north, east], count: 2}
    - {between: [west, east], rate: 25Gbps, delay: 5us}
workload:
  - {kind: alltoall, size: 6MiB}
