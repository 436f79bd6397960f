# Graphcore's C600 card. mk2.yaml lists the sources. Keys not given here are assumed equal to Mk2's.
base: mk2
name: c600
clock_hz: 1.5 GHz               # derived: 280 TFLOP/s (V) over 1,472 tiles at 128 FLOP a clock

host:
  bytes_per_second: 31.5 GB/s   # derived: two PCIe 4 x8 ports (BM) at their line rate

remote:
  capacity_bytes: 0             # published: the card has no DRAM (V)

link:
  chips_per_card: 1             # published (V)
