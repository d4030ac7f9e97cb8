# Five switches in a ring, and each host sends two hops clockwise. Every link's queue waits for the
# next one's, so PFC locks the ring, and the run ends with status 1 and names the cycle. A watchdog
# breaks it, at the price of drops.
#   railfab run configs/deadlock.yaml
#   railfab run configs/deadlock.yaml --set switch.pfc.watchdog=200us
fabric:
  topology: graph
  link: {rate: 400Gbps, delay: 1us}
  nodes: {hosts: 5, switches: [s0, s1, s2, s3, s4]}
  links: [[host0, s0], [host1, s1], [host2, s2], [host3, s3], [host4, s4],
          [s0, s1], [s1, s2], [s2, s3], [s3, s4], [s4, s0]]
switch:
  buffer: 200KB
nic:
  congestion_control: none
  timeout: 1ms
workload:
  - {kind: send, from: 0, to: 2, size: 10MB}
  - {kind: send, from: 1, to: 3, size: 10MB}
  - {kind: send, from: 2, to: 4, size: 10MB}
  - {kind: send, from: 3, to: 0, size: 10MB}
  - {kind: send, from: 4, to: 1, size: 10MB}
