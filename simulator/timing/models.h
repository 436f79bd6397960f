#pragma once

#include "simulator/simulate.h"
#include "target/fabric.h"
#include "vertices/work.h"

namespace quiltsim {

/// For each tile from 0, the time from a step's start until the tile has finished it. Tiles beyond
/// the end take no time.
using TileCycles = std::vector<Cycles>;

// The fast models.
Cycles time_vertex(const Work& work, const Machine& machine);
TileCycles time_switch(const Program& program, const ExchangeStep& step, const Machine& machine);
/// How long a message of each of the transfer's shapes holds a port.
std::vector<Cycles> port_cycles(const Transfer& transfer, const Machine& machine);

// The cycle-stepped models. They call none of the above, so that each checks the other.
class OperandBanks;
/// Without `banks`, operands are taken to lie in different ones.
Cycles step_vertex(const Work& work, const Machine& machine, const OperandBanks* banks = nullptr);
TileCycles step_switch(const Program& program, const ExchangeStep& step, const Machine& machine);

/// An exchange in packets, from a sync with nothing else in flight.
TileCycles time_packets(const Program& program, const ExchangeStep& step, const Network& network,
                        const Machine& machine, Fidelity fidelity);

}  // namespace quiltsim
