# Eight layers of Mixtral 8x7B on four servers of 8 GPUs, with uneven experts and ZeRO.
# What if the experts were spread over the servers?
#   railfab run configs/training-moe.yaml --sweep workload.0.placement=ep-dp-pp,pp-dp-ep
fabric:
  topology: rail
  domains: 4
  gpus_per_domain: 8
  hosts_per_leaf: 4
  spines: 4
  link: {rate: 400Gbps, delay: 1us}
workload:
  - kind: training
    model: mixtral-8x7b
    shape: {layers: 8}
    ep: 8
    pp: 2
    imbalance: 1.5
    zero: true
    global_batch: 64
    flops: 500TFLOPS
    peak_flops: 989TFLOPS
