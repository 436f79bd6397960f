# Tenstorrent Wormhole: an n150 card as its software uses it. Each constant is published, derived,
# fitted or assumed. Those left out, such as code sizes, are assumed equal to Mk2's. Sources:
#   ISA  github.com/tenstorrent/tt-isa-documentation at 39304719
#   TM   github.com/tenstorrent/tt-metal: its reports, and measurements at 1bf49110 and a950cbd0
#   NPE  github.com/tenstorrent/tt-npe at 10216031
base: mk2
name: wormhole
tiles: 64                       # published: its software computes on 8 x 8 of the 80 (TM)
clock_hz: 1 GHz                 # published (ISA)

tile:
  sram_bytes: 1464 KiB          # published (ISA)
  bank_bytes: 1 KiB             # assumed: banks are interleaved, so operands need no padding
  executable_bytes: 1464 KiB    # published: code may lie anywhere (ISA)
  workers: 1                    # derived: three cores drive one set of units (ISA)
  vector_bytes: 128             # published: 32 lanes of fp32 (ISA)
  integer_vectors: true         # published (ISA)
  launch_cycles: 125            # assumed
  pipeline_cycles: 1            # derived: the cores issue ahead of the units (ISA)
  slots:                        # assumed: short routines of the vector unit
    words: 32                   # published (ISA)
    divide: 12
    exp: 16
    root: 12
    tanh: 8
    divide_fp16: 20
    exp_fp16: 24
    root_fp16: 20
    tanh_fp16: 12
    sigmoid_fp16: 12
    integer_divide: 100
    integer_remainder: 110
    unpack: 0                   # published: the unpackers and the packer convert on the way (ISA)
  library:                      # assumed
    sin: 30
    cos: 30
    tan: 40
    asin: 30
    acos: 30
    atan: 30
    pow: 10
  matrix:
    # Published: a block of 32 x 32 x 32 takes 16 clocks a pass, and no product is exact in fp32 (TM).
    fp16: {positions: 32, inputs: 32, outputs: 32, cycles: 16, passes: 4, multiplier_size: 0}
    bf16: {positions: 32, inputs: 32, outputs: 32, cycles: 16, passes: 4, multiplier_size: 0.25}
    bfp8: {positions: 32, inputs: 32, outputs: 32, cycles: 16, passes: 2, multiplier_size: 0}
    bfp4: {positions: 32, inputs: 32, outputs: 32, cycles: 16, passes: 1, multiplier_size: 0}
    fp16_partials: {inputs: 0}
    fp32: {inputs: 0}
    weight_bytes_per_cycle: 205 # fitted to the bf16 product of 2,048 cubed, in 4 passes (TM)
    operand_bytes_per_cycle: 80 # published (ISA)
  narrow: {groups: 0}

exchange:
  topology: one-way-tori        # published (ISA)
  bytes_per_cycle: 32           # published (ISA)
  paired: false
  overlaps: true                # published: two cores of a tile only move data (ISA)
  packet_bytes: 8 KiB           # published (ISA)
  send_words: 2048              # derived: one packet
  run_cycles: 1                 # published: a header flit (ISA)
  buffer_bytes: 512             # published: the most for one virtual channel (ISA)
  instruction_cycles: 22        # derived: 256 writes of 64 bytes (TM)
  request_cycles: 25            # derived: 256 reads of 64 bytes (TM)
  retarget_cycles: 12           # derived: writes of 64 bytes to 55 tiles (TM)
  send_share: 0.973             # derived: 256 writes of 64 KiB (TM)
  reply_share: 0.897            # derived: 256 reads of 64 KiB (TM)
  min_latency_cycles: 44        # derived: one read of 64 bytes (TM)
  max_latency_cycles: 215       # derived: 19 more hops of 9 clocks (ISA)
  multicasts_rectangles: true   # published (ISA)
  reserves_multicasts: true     # published (ISA)

floor:                          # published (NPE)
  width: 10
  height: 12
  columns: 1-4 6-9
  rows: 1-5 7-11
  tiles_per_row: 8
  host: 0,3
  links: 1,0 2,0 3,0 4,0 6,0 7,0 8,0 9,0 1,6 2,6 3,6 4,6 6,6 7,6 8,6 9,6
  remote: >-
    0,11 0,0 0,1; 0,1 0,0 0,11; 0,5 0,6 0,7; 0,7 0,6 0,5;
    5,1 5,0 5,11; 5,11 5,0 5,1; 5,2 5,10 5,9; 5,9 5,10 5,2;
    5,8 5,4 5,3; 5,3 5,4 5,8; 5,5 5,6 5,7; 5,7 5,6 5,5

sync:
  cycles: 430                   # derived: there and back between the farthest tiles

host:
  bytes_per_second: 24.5 GB/s   # published (ISA)
  latency_seconds: 0.69 us      # published (ISA)
  launch_seconds: 5 us          # fitted to the bfp4 product of 512 cubed (TM)

remote:
  capacity_bytes: 12 GiB        # published (ISA)
  bytes_per_second: 266 GB/s    # published: what software reaches of 288 GB/s (ISA)
  latency_seconds: 0.1 us       # fitted to the trace DRAM_TO_1x1_BLOCK (NPE)
  burst_bytes: 32               # published: 16 bits, in bursts of 16 (ISA, GDDR6)

link:
  bytes_per_second: 12.5 GB/s   # published (ISA)
  latency_seconds: 0.57 us      # published (TM)
  hop_seconds: 0.57 us          # assumed
  count: 2                      # assumed: one cable
  count_in_card: 2
  chips_per_card: 1

# No area or energy of a part is published. These are assumed; the rest are Mk2's.
area:
  included_link_bytes_per_second: 25 GB/s
  included_remote_bytes: 12 GiB
  off_chip_mm2_per_gb_per_second: 0.3
energy:
  remote_pj_per_byte: 60        # GDDR6
  clock_pj: 300
