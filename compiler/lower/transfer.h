#pragma once

#include "compiler/plan/grid.h"
#include "target/fabric.h"
#include "target/program.h"

namespace quiltsim {

/// The messages that fill each cell's buffer from `source`, ordered so that ports seldom wait.
Transfer build_transfer(const std::vector<Demand>& demands, const Layout& source, const Grid& grid,
                        bool paired, const Machine& machine, bool saves_code = false);

/// Orders messages that arrive grouped by receiver; `starts` has each group's first, then the end.
/// With `saves_code`, a receiver waits a little for a message that lands right after its last.
void order_messages(Transfer& transfer, const std::vector<size_t>& starts, const Machine& machine,
                    bool saves_code = false);

/// Puts each message on that of two networks whose links and ports it strains less. A tie goes to
/// `favourite`.
void choose_networks(Transfer& transfer, int favourite, const Network& network,
                     const Machine& machine);

}  // namespace quiltsim
