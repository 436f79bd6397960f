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

# No area or energy of a part is published, so every value below is assumed. Together they are
# scaled to two published totals (V): a die of 823 mm², and the C600 card's 185 W, which they give
# when every matrix unit runs at its fp16 peak.
area:
  sram_mm2_per_mib: 0.45
  tile_mm2: 0.03
  worker_mm2: 0.004
  vector_mm2_per_byte: 0.005
  matrix_mm2_per_product: 0.0005
  port_mm2_per_byte: 0.002
  crosspoint_mm2_per_byte: 7e-6
  router_mm2_per_byte: 0.004
  chip_mm2: 59
  off_chip_mm2_per_gb_per_second: 0.5

energy:
  instruction_pj: 4
  vector_pj_per_byte: 0.5
  slow_instruction_pj: 10
  fp16_product_pj: 0.5
  fp32_product_pj: 2
  sram_pj_per_byte: 1
  wire_pj_per_byte_mm: 0.4
  router_pj_per_byte: 0.3
  sync_pj: 20
  host_pj_per_byte: 80
  remote_pj_per_byte: 160
  link_pj_per_byte: 80
  clock_pj: 12
  leakage_watts_per_mm2: 0.04
