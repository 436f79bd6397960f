#pragma once

#include "compiler/plan/costs.h"
#include "compiler/plan/link_cost.h"
#include "vertices/problem.h"

namespace quiltsim {

/// What the busiest receiver and sender handle along one dimension of a tensor. Say that 12 rows
/// lie on three tiles in chunks of 4, and two tiles read rows 0-5 and 6-11. Each receives 6 rows in
/// 2 pieces, and the middle sender sends 4 rows in 2 pieces.
struct Flow {
  double received = 1;  ///< Positions; along the lane dimension, groups.
  double received_pieces = 1;
  double sent = 1;
  double sent_pieces = 1;
  bool strided = false;
  bool whole_source = true;  ///< Every piece is a whole chunk of the source.
  bool whole_buffer = true;  ///< The one piece fills the buffer.
};

/// The ports' loads for one operand: products of its flows.
struct Traffic {
  double received_bytes, received_runs, messages;
  double sent_bytes, sent_runs;
  double receivers;  ///< Distinct boxes.
  bool double_words;
  double tiles;  ///< That receive.
  double senders;
};

/// From arithmetic on the chunk sizes. Without a source, assumes one that is evenly spread.
Traffic rough_traffic(const Access& access, const TensorType& tensor, Lanes lanes, const Grid& grid,
                      const Layout* source, Bytes least_cell_bytes, const Machine& machine);

/// From the cut points of each dimension.
Traffic traffic_of(const std::vector<Demand>& demands, const Layout& source, const Grid& grid);

/// The bytes a cycle that a tile can send, or receive, on all its networks.
inline double port_rate(const Machine& machine) {
  return static_cast<double>(machine.exchange.bytes_per_cycle *
                             machine.exchange.topology->networks);
}

/// The time at the ports, without the sync and the latency.
void add_port_features(Features& features, const Traffic& traffic, bool paired,
                       const Machine& machine);
double port_cycles(const Traffic& traffic, bool paired, const Machine& machine);

/// How far the busiest link or multicasting sender outlasts those ports.
double link_cycles(const Traffic& traffic, const Spread& spread, const Machine& machine);

/// What each exchange step costs, whatever it carries.
Features exchange_step_features(const Machine& machine);

}  // namespace quiltsim
