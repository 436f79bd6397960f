#pragma once

#include "compiler/plan/grid.h"
#include "target/fabric.h"

namespace quiltsim {

/// How the tiles that receive an operand lie on the floor. On a floor 8 wide, a grid of 8 x 8 whose
/// boxes differ along its outer axis has 8 sets, each one row, and so 8 of them in each column.
struct Spread {
  double tiles = 1;
  double sets = 1;   ///< Those that one multicast each reaches.
  double boxes = 1;  ///< Distinct ones. A box has several sets if it needs several multicasts.
  double sets_in_column = 1, sets_in_row = 1;
  double reach = 1;  ///< The share of the tiles that lies between a sender and its receivers.
};

/// `grid` has its tile strides. `distinct` are the axes along which boxes differ.
Spread spread_of(const Grid& grid, AxisSet distinct, const Machine& machine);

/// The share of the receivers that data has to pass. It stays local as far as both sides order
/// their tiles by the same dimensions. A tensor with no layout yet will get one that follows the
/// grid.
double reach_between(const Access& access, const Layout* source, const Grid& grid);

/// The load on the busiest link, as a multiple of what one receiver takes in.
double busiest_link(const Spread& spread, double senders, const Machine& machine);

}  // namespace quiltsim
