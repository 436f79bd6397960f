# Graphcore's C600 card. mk2.yaml lists the sources. Keys not given here are assumed equal to Mk2's.
base: mk2
name: c600
clock_hz: 1.5 GHz               # derived: 280 TFLOP/s (V) over 1,472 tiles at 128 FLOP a clock
