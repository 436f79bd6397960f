#pragma once

#include "compiler/plan/grid.h"
#include "compiler/plan/problem.h"
#include "vertices/form.h"

namespace quiltsim {

/// Whether each cell reads a block of its own, so that the tensor can be stored cell by cell.
bool can_place_in_cells(const Access& access, const TensorType& tensor, Lanes lanes,
                        const Grid& grid, const Machine& machine);
Layout place_in_cells(const Access& access, const TensorType& tensor, Lanes lanes, const Grid& grid,
                      const Machine& machine);

/// The extent of the blocks that cells read along each dimension; the whole where they overlap.
Shape read_blocks(const Access& access, const Shape& shape, Lanes lanes, const Grid& grid);

/// Spreads a tensor evenly over the chip, in cells that divide `blocks`.
Layout spread(const TensorType& tensor, Lanes lanes, const Shape& blocks, Bytes least_cell_bytes,
              const Machine& machine);

/// The same cells, numbered in the order of the tiles that read them, so that data travels less.
Layout near_readers(Layout layout, const Access& access, const Grid& grid);

/// For a tensor that no op has an opinion on.
Layout default_layout(const TensorType& tensor, const Machine& machine);

/// Whether a join's result has its parts' group, with this chunk of the lanes.
bool keeps_group(const Problem& problem, const Form& form, int64_t chunk, const Machine& machine);

/// Whether a read needs no exchange. For a join, its cells must be parts of the result's.
bool lies_ready(const Problem& problem, const Form& form, size_t read, const Layout& source,
                const Grid& grid);

/// Whether the cut along the lanes leaves whole words of every output in each cell.
bool can_write(const Problem& problem, const Form& form, const Grid& grid, const Machine& machine);
Placement place_output(const Problem& problem, size_t output, const Form& form, const Grid& grid,
                       const Machine& machine);

}  // namespace quiltsim
