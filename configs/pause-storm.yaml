# host0 stops draining and pauses its link for 5 ms. The pauses spread through the spine to every
# sender, and stop a flow that has nothing to do with host0, until the watchdog drops its queue.
#   railfab run configs/pause-storm.yaml --sweep switch.pfc.watchdog=none,500us
fabric: {topology: clos, leaves: 2, hosts_per_leaf: 4, spines: 1, link: {rate: 400Gbps, delay: 1us},
         uplink: {rate: 800Gbps}}
switch:
  buffer: 8MiB
  pfc: {watchdog: 500us}
nic:
  timeout: 2ms
workload:
  - {kind: send, name: to-the-stormer, from: 4, to: 0, size: 64MB}
  - {kind: send, name: bystander, from: 5, to: 1, size: 64MB}
events:
  - {at: 200us, host: host0, state: storm, for: 5ms}
