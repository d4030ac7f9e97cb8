# Each leaf has 8 x 400G toward its hosts and 4 x 200G upward, two cables to each spine: 4 to 1.
# An all-to-all fills the uplinks, so the result shows ECN marks and pauses at work.
#
#   railfab run configs/oversubscribed.yaml --sweep fabric.uplink.count=2,4,8
fabric:
  topology: clos
  leaves: 4
  hosts_per_leaf: 8
  spines: 2
  link: {rate: 400Gbps, delay: 1us}
  uplink: {rate: 200Gbps, count: 2}
switch:
  buffer: 16MiB
  overrides:
    leaf:
      up: {ecn: {min: 100KB, max: 400KB}} # mark sooner where the queues form
workload:
  - {kind: alltoall, size: 8MiB}
