# The `uec-reps` runs, as near as railfab's NIC comes to them; docs/validation.md has the results.
hardware: ideal
fabric: {topology: file, path: permutation-128/fabric.topo}
switch:
  latency: 0ns
  pfc: {enabled: false}
  ecn: {min: 20KB, max: 80KB, probability: 1} # within the bandwidth-delay product
nic:
  mtu: 1000
  congestion_control: nscc
  entropy: packet
  ack_dscp: 48 # acknowledgements pass queued data
workload:
  - {kind: file, path: permutation-128/flows.csv}
