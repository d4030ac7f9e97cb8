# One step of Llama 3 8B on eight servers of 8 GPUs. results/report.html draws its timeline.
#
#   railfab run configs/training-8b.yaml -o results
fabric:
  topology: rail
  domains: 8
  gpus_per_domain: 8
  hosts_per_leaf: 8
  spines: 8
  link: {rate: 400Gbps, delay: 1us}
workload:
  - kind: training
    model: llama3-8b
    tp: 4
    pp: 4
    sequence: 8192
    global_batch: 32
    flops: 500TFLOPS
    peak_flops: 989TFLOPS
