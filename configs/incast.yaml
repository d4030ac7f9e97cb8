# 32 senders and one receiver. The receiver's link sets the time, about 2.7 ms at best; DCQCN
# takes a little longer and the queue peaks as high, but there are fewer pauses, so the bystander
# gets through much sooner.
#
#   railfab run configs/incast.yaml --sweep nic.congestion_control=none,dcqcn
fabric:
  topology: clos
  leaves: 4
  hosts_per_leaf: 16
  spines: 16
  link: {rate: 400Gbps, delay: 1us}
workload:
  - {name: incast, kind: send, from: 16-47, to: 0, size: 4MiB}
  - {name: bystander, kind: send, from: 48, to: 1, size: 4MiB, start: 200us} # shares only a spine
