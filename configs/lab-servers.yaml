# Two leaves and two spines on three servers. Each server's eth1 goes to one Ethernet switch that
# passes VLANs 100 to 102, and each leaf has a machine on eth2. docs/servers.md has the steps.
fabric:
  topology: clos
  leaves: 2
  hosts_per_leaf: 1
  spines: 2
  link: {rate: 1Gbps, delay: 10us}
servers:
  - {name: left, control: "192.0.2.1:7400", switches: [leaf0, spine0], interface: eth1}
  - {name: right, control: "192.0.2.2:7400", switches: [leaf1], interface: eth1}
  - {name: top, control: "192.0.2.3:7400", switches: [spine1], interface: eth1}
ports:
  - {node: leaf0, to: host0, interface: eth2, address: 172.20.0.1/24}
  - {node: leaf1, to: host1, interface: eth2, address: 172.20.1.1/24}
