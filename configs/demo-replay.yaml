# The fabric of the demo's replay. With `--placement spread`, a ring of 16 ranks goes back and
# forth between the two leaves, so each leaf sends 8 flows over its 8 uplinks. With only two
# leaves, flows on different uplinks cannot meet on the way down, in whatever order they start.
#
#   railfab replay pcaps/softroce-allreduce-16.pcap.zst --fabric configs/demo-replay.yaml \
#       --topspeed --placement spread --policy ecmp,flowlet
fabric:
  topology: clos
  leaves: 2
  hosts_per_leaf: 8
  spines: 8
  link: {rate: 400Gbps, delay: 1us}
routing:
  flowlet_gap: 50us
