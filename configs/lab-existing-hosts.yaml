# One switch that routes between machines that already have their addresses. Those behind eth1 and
# eth2 share a subnet, and the router at 172.20.1.9 leads to everything else.
#
#   railfab lab deploy configs/lab-existing-hosts.yaml
fabric:
  topology: clos
  leaves: 1
  hosts_per_leaf: 3
  link: {rate: unlimited}
ports:
  - {node: leaf0, to: host0, interface: eth1, address: 172.20.0.1/24}
  - {node: leaf0, to: host1, interface: eth2, address: 172.20.0.1/24}
  - {node: leaf0, to: host2, interface: eth3, addresses: [172.20.1.1/24, "fd20:1::1/64"]}
routes:
  - {prefix: 0.0.0.0/0, via: 172.20.1.9}
