# The fabric of the demo's live replay. With `--placement spread`, a ring of 16 ranks goes back and
# forth between the two leaves, so each leaf sends 8 flows over its 8 uplinks.
#
#   railfab replay pcaps/softroce-allreduce-16.pcap.zst --fabric configs/demo-replay.yaml \
#       --live --topspeed --placement spread --policy ecmp,flowlet
fabric:
  topology: clos
  leaves: 2
  hosts_per_leaf: 8
  spines: 8
  link: {rate: 400Gbps, delay: 1us}
routing:
  flowlet_gap: 50us
