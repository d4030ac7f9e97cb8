# An incast on host0 pauses the one uplink that an unrelated flow shares. With PFC alone the victim
# crawls at the incast's pace; DCQCN slows the incast's senders instead, which frees the victim and
# makes the incast a little longer. The verdict is on the whole run, so read the victim's own row.
#   railfab run configs/victim-flow.yaml --sweep nic.congestion_control=none,dcqcn
fabric: {topology: clos, leaves: 2, hosts_per_leaf: 8, spines: 1, link: {rate: 400Gbps, delay: 1us}}
workload:
  - {kind: send, name: incast, from: "2-9", to: 0, size: 64MB}
  - {kind: send, name: victim, from: 10, to: 1, size: 64MB}
