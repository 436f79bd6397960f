# Graphcore Bow: an Mk2 at a higher clock. mk2.yaml lists the sources and the other constants.
base: mk2
name: bow
clock_hz: 1.85 GHz              # published (V)
