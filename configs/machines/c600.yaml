# Graphcore's C600 card. mk2.yaml lists the sources. Keys not given here are assumed equal to Mk2's.
base: mk2
name: c600
clock_hz: 1.5 GHz               # derived: 280 TFLOP/s (V) over 1,472 tiles at 128 FLOP a clock

tile:
  slots:
    unpack: 0                   # assumed: a chip with fp8 converts in one instruction
  matrix:
    fp8: {inputs: 32, outputs: 16, cycles: 4, sums: fp16}  # published (PL at 7eac0f26)

host:
  bytes_per_second: 31.5 GB/s   # derived: two PCIe 4 x8 ports (BM) at their line rate

remote:
  capacity_bytes: 0             # published: the card has no DRAM (V)

link:
  chips_per_card: 1             # published (V)

area:
  included_link_bytes_per_second: 326.4 Gibit/s  # derived: three links beyond the first
  included_remote_bytes: 0                       # derived: this machine's own
