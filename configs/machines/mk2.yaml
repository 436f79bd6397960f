# Graphcore Colossus Mk2 (GC200). Each constant is published, derived or assumed. Sources:
#   V   Graphcore's datasheets and announcements
#   PL  github.com/graphcore/poplibs at 8dcde1ec
#   TS  github.com/graphcore-research/tessellate-ipu at 3ab241f3 (saved hardware runs)
#   ST  github.com/osmarks/ipu-stack at ce7c7e94, db0a0c98 and 0783a207
#   EL  github.com/platformxlab/elk at 8c6e814e
#   BM  github.com/bytedance/ByteMLPerf at 80b7ce9f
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
  vector_registers: 8           # assumed
  integer_vectors: false        # published (PL)
  launch_cycles: 125            # derived: a measured product (TS) less its kernel's own cost (PL)
  pipeline_cycles: 6            # assumed equal to Mk1's load latency (CI)
  slots:
    divide: 3                   # published, second-hand
    exp: 3                      # published, second-hand
    exp_fp16: 2                 # published, second-hand
    root: 5                     # published, second-hand
    tanh: 5                     # published, second-hand
    divide_fp16: 10             # derived: 5.25 clocks an element (PL), less its loads
    root_fp16: 13               # derived: 6.75 clocks an element (PL), likewise
    tanh_fp16: 2                # derived: 1 clock an element (PL)
    sigmoid_fp16: 3             # derived: 1.5 clocks an element (PL)
    integer_divide: 271         # derived: 277 clocks an element, less the other 6 of an add (PL)
    integer_remainder: 286      # derived: 292 clocks, likewise (PL)
    unpack: 1                   # assumed: one shuffle spreads bytes over a vector's lanes
    fp64: 50                    # assumed: tiles have no fp64 instructions
  library:
    sin: 4600                   # derived: 2,300 clocks for each of a vector's two fp32s (PL)
    pow: 604                    # derived: 312 clocks for each, less its slow instructions (PL)
    cos: 4600                   # assumed equal to sin, as are the next four
    tan: 4600
    asin: 4600
    acos: 4600
    atan: 4600
    erf: 12                     # assumed: a short polynomial, as are the rest
    expm1: 4
    log1p: 4
    sinh: 3
    cosh: 3
    asinh: 4
    acosh: 4
    atanh: 4
    floormod: 4
    truncmod: 3
    random: 8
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
  run_cycles: 0                 # published: messages arrive with no gap (ST)
  instruction_cycles: 1         # published (ST)
  send_words: 64                # published (ST)
  run_code_bytes: 4             # published (ST)
  message_code_bytes: 4         # published: changing source and address takes 8 bytes (ST)
  min_latency_cycles: 59        # assumed equal to Mk1's nearest pair (CI)
  max_latency_cycles: 157       # assumed equal to Mk1's farthest pair, 98 ns at 1.6 GHz (CI)

sync:
  cycles: 118                   # assumed: the constant in EL, which is not a measurement

host:
  bytes_per_second: 5.5 GB/s    # assumed: a vendor's working figure for an IPU-Machine's gateway
  latency_seconds: 8.81 us      # assumed equal to Mk1's (CI)

remote:
  capacity_bytes: 64 GB         # published (V)
  bytes_per_second: 20 GB/s     # assumed
  latency_seconds: 2 us         # assumed

link:
  bytes_per_second: 108.8 Gibit/s  # derived: 128 Gibit/s at 85% efficiency (PL)
  latency_seconds: 0.52 us      # assumed equal to Mk1's direct link (CI)
  hop_seconds: 0.16 us          # assumed equal to Mk1's (CI)
  count: 2                      # published (PL)
  count_in_card: 4              # published (PL)
  chips_per_card: 2             # published (PL)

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
  link_mm2_per_gb_per_second: 0.5
  remote_mm2_per_gb: 0.1
  included_link_bytes_per_second: 544 Gibit/s  # derived: five links beyond the first
  included_remote_bytes: 64 GB                 # derived: this machine's own

energy:
  instruction_pj: 4
  vector_pj_per_byte: 0.5
  slow_instruction_pj: 10
  fp16_product_pj: 0.5
  fp32_product_pj: 2
  bf16_product_pj: 0.4          # These five are for modes that a machine based on Mk2 adds.
  fp8_product_pj: 0.2
  int8_product_pj: 0.15
  bfp8_product_pj: 0.2
  bfp4_product_pj: 0.08
  sram_pj_per_byte: 1
  wire_pj_per_byte_mm: 0.4
  router_pj_per_byte: 0.3
  sync_pj: 20
  host_pj_per_byte: 80
  remote_pj_per_byte: 160
  link_pj_per_byte: 80
  clock_pj: 12
  leakage_watts_per_mm2: 0.04
  link_watts_per_gb_per_second: 0.01
  remote_watts_per_gb: 0.05
  voltage_slope: 0.5
  least_voltage: 0.75
