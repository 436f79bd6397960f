# Graphcore Colossus Mk1 (GC2). mk2.yaml lists the sources. Keys not given here are assumed equal
# to Mk2's. That includes `area` and `energy`, which so describe this design in Mk2's 7 nm process,
# not the real 16 nm chip.
base: mk2
name: mk1
tiles: 1216                     # published (V)
clock_hz: 1.6 GHz               # published (V)

tile:
  sram_bytes: 256 KiB           # published (V)
  matrix:
    fp16: {inputs: 16, outputs: 8, cycles: 4}           # published (PL)
    fp16_partials: {inputs: 16, outputs: 8, cycles: 4}  # published (PL)
    fp32: {inputs: 8, outputs: 8, cycles: 8}            # published (PL)
    weight_bytes_per_cycle: 8   # assumed: the lower of PL's two rates
  narrow:
    fp16_partials_cycles: 2     # published (PL)

exchange:
  min_latency_cycles: 59        # published (CI)
  max_latency_cycles: 157       # derived: 98 ns (CI) at 1.6 GHz

host:
  latency_seconds: 8.81 us      # published (CI)

link:
  latency_seconds: 0.52 us      # published (CI)
  hop_seconds: 0.16 us          # published (CI)
