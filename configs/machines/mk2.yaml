# Graphcore Colossus Mk2 (GC200). Each constant is published, derived or assumed. Sources:
#   V   Graphcore's datasheets and announcements
#   PL  github.com/graphcore/poplibs at 8dcde1ec
#   TS  github.com/graphcore-research/tessellate-ipu at 3ab241f3 (saved hardware runs)
#   ST  github.com/osmarks/ipu-stack at ce7c7e94
#   EL  github.com/platformxlab/elk at 8c6e814e
#   CI  arXiv:1912.03413, known second-hand; measured on Mk1
name: mk2
chips: 1                        # assumed: one chip unless asked
tiles: 1472                     # published (V)
clock_hz: 1.33 GHz              # published (V)

tile:
  sram_bytes: 624 KiB           # published (V)
  bank_bytes: 16 KiB            # published (ST)
  executable_bytes: 208 KiB     # published (ST)
  workers: 6                    # published (V)
  vector_bytes: 8               # published (PL)
  launch_cycles: 125            # derived: a measured product (TS) less its kernel's own cost (PL)
  slots:
    divide: 3                   # published, second-hand
    exp: 3                      # published, second-hand
    exp_fp16: 2                 # published, second-hand
    root: 5                     # published, second-hand
    tanh: 5                     # published, second-hand
  matrix:
    fp16: {inputs: 16, outputs: 8, cycles: 4}            # published (PL)
    fp16_partials: {inputs: 16, outputs: 16, cycles: 4}  # published (PL)
    fp32: {inputs: 8, outputs: 16, cycles: 8}            # published (PL)
    weight_bytes_per_cycle: 16  # published (PL)
  narrow:
    groups: 4                   # published (PL)
    window: 4                   # published (PL)
    cycles: 2                   # published (PL)
    fp16_partials_cycles: 1     # published (PL)
  descriptor_bytes: 32          # assumed
  kernel_bytes: 1 KiB           # assumed

exchange:
  topology: all-to-all          # published (V)
  bytes_per_cycle: 4            # published (ST)
  paired: true                  # published (PL, ST)
  run_cycles: 2                 # assumed
  run_code_bytes: 4             # assumed
  min_latency_cycles: 59        # assumed equal to Mk1's nearest pair (CI)
  max_latency_cycles: 157       # assumed equal to Mk1's farthest pair, 98 ns at 1.6 GHz (CI)

sync:
  cycles: 118                   # assumed: the constant in EL, which is not a measurement

host:
  bytes_per_second: 5.5 GB/s    # published (V)
  latency_seconds: 8.81 us      # assumed equal to Mk1's (CI)

remote:
  capacity_bytes: 64 GB         # published (V)
  bytes_per_second: 20 GB/s     # assumed
  latency_seconds: 2 us         # assumed

link:
  bytes_per_second: 108.8 Gibit/s  # derived: 128 Gibit/s at 85% efficiency (PL)
  latency_seconds: 0.52 us      # assumed equal to Mk1's direct link (CI)
  hop_seconds: 0.16 us          # assumed equal to Mk1's (CI)
