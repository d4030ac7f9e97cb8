# One step of Llama 3 70B on 1,024 rail-optimized GPUs, in full: `./run bench --only training`.
# It takes minutes. For a first look: --set workload.0.shrink=4 --set workload.0.shape.layers=16
fabric:
  topology: rail
  domains: 128
  gpus_per_domain: 8
  hosts_per_leaf: 32
  spines: 32
  link: {rate: 400Gbps, delay: 1us}
workload:
  - kind: training
    model: llama3-70b
    tp: 8
    pp: 8
    dp: 16
    sequence: 4096
    global_batch: 512
    precision: bf16
    flops: 500TFLOPS
    peak_flops: 989TFLOPS
