# Tenstorrent Blackhole: a p150 card, with the 11 x 10 tiles that its measured products use. What is
# left out is assumed equal to Wormhole's. The sources are those of wormhole.yaml, with ISA at
# 3b04c2c6 and TM's products at 773541af.
base: wormhole
name: blackhole
tiles: 110                      # published (TM)
clock_hz: 1.35 GHz              # published (TM)

tile:
  sram_bytes: 1536 KiB          # published (ISA)
  executable_bytes: 1536 KiB
  matrix:
    weight_bytes_per_cycle: 2048 # fitted to the bf16 product of 2,560 x 2,816 x 2,816 (TM)
    operand_bytes_per_cycle: 160  # assumed: twice Wormhole's, as its flits are

exchange:
  bytes_per_cycle: 64           # published (NPE)
  packet_bytes: 16 KiB          # published (NPE)
  send_words: 4096              # derived: one packet
  buffer_bytes: 1 KiB           # assumed: as many flits as Wormhole's
  instruction_cycles: 22        # assumed
  request_cycles: 35            # derived: 256 reads of 64 bytes (TM)
  send_share: 0.963             # assumed equal to the next
  reply_share: 0.963            # derived: 256 reads of 64 KiB (TM)
  min_latency_cycles: 45        # derived: one read of 64 bytes (TM)
  max_latency_cycles: 279       # derived: 26 more hops of 9 clocks

floor:                          # published (NPE)
  width: 17
  height: 12
  columns: 1-7 10-16
  rows: 2-11
  tiles_per_row: 11
  host: 2,0
  links: 1,1 2,1 3,1 4,1 5,1 6,1 7,1 10,1 11,1 12,1 13,1 14,1 15,1 16,1
  remote: >-
    0,0 0,1 0,11; 0,2 0,3 0,10; 0,4 0,8 0,9; 0,5 0,6 0,7;
    9,0 9,1 9,11; 9,2 9,3 9,10; 9,4 9,8 9,9; 9,5 9,6 9,7

sync:
  cycles: 558                   # derived: there and back between the farthest tiles

host:
  bytes_per_second: 49 GB/s     # assumed: PCIe 5.0 has twice the rate of Wormhole's 4.0 (ISA)
  launch_seconds: 2 us          # fitted to the bf16 product of 640 x 704 x 704 (TM)

remote:
  capacity_bytes: 32 GiB        # published (ISA)
  bytes_per_second: 432 GB/s    # published: 54 GB/s for each controller (NPE)
  burst_bytes: 64               # assumed

link:
  bytes_per_second: 50 GB/s     # published (ISA)

area:
  included_link_bytes_per_second: 100 GB/s
  included_remote_bytes: 32 GiB
