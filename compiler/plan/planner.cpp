#include "compiler/plan/planner.h"

#include <fmt/format.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <utility>

#include "compiler/plan/placement.h"
#include "target/fabric.h"

namespace quiltsim {
namespace {

constexpr size_t kPlansKept = 4;

std::vector<Lanes> lanes_of(const Request& request) {
  std::vector<Lanes> lanes;
  for (const Placement* source : request.sources) {
    lanes.push_back(source ? Lanes{source->layout.lane, source->layout.group} : Lanes{});
  }
  return lanes;
}

/// The grid whose cells find their reads of `layout` on their own tiles, if there is one.
std::optional<Grid> grid_following(const Access& access, const Layout& layout,
                                   const Shape& extents) {
  Grid grid(extents);
  for (int dim = 0; dim < std::ssize(layout.shape); ++dim) {
    const Index& index = access.dims[dim];
    if (layout.cells(dim) == 1) continue;
    if (index.terms.size() != 1) return {};
    const auto [axis, coefficient] = index.terms[0];
    if (axis >= kMaxRank || coefficient < 1 || layout.chunks[dim] % coefficient != 0) return {};
    grid.cut(axis, layout.chunks[dim] / coefficient);
    grid.tile_strides[axis] = layout.tile_strides[dim];
  }
  return lies_in_place(access, layout, grid) ? std::optional(grid) : std::nullopt;
}

Shape joined(Shape key, std::initializer_list<const Shape*> parts) {
  for (const Shape* part : parts) key.insert(key.end(), part->begin(), part->end());
  return key;
}

}  // namespace

ProblemId Planner::add(Problem problem) {
  ProblemId& id = problem_ids_[signature(problem)];
  if (!id.valid()) id = problems_.add(std::make_shared<const Problem>(std::move(problem)));
  return id;
}

ProblemId Planner::absorbing(ProblemId id, const std::vector<const Placement*>& sources,
                             bool may_share) {
  ProblemId& result = absorbing_[{id, sources, may_share}];
  if (!result.valid()) {
    Problem absorbed = absorb_partials(problem(id), sources);
    absorbed.may_share = may_share;
    result = add(std::move(absorbed));
  }
  return result;
}

const Placement* Planner::intern(Placement placement) {
  const Layout& layout = placement.layout;
  Shape key = joined({static_cast<int64_t>(layout.type), layout.lane, layout.group,
                      placement.partial_dims, static_cast<int64_t>(placement.reduction)},
                     {&layout.shape, &layout.chunks, &layout.tile_strides});
  return &placements_.try_emplace(std::move(key), std::move(placement)).first->second;
}

const Placement* Planner::spread_for(const TensorType& tensor, Lanes lanes, const Shape& blocks,
                                     Bytes least_cell_bytes) {
  const Placement*& known =
      spreads_[joined({static_cast<int64_t>(tensor.type), lanes.dim, lanes.group, least_cell_bytes},
                      {&tensor.shape, &blocks})];
  if (!known) known = intern({spread(tensor, lanes, blocks, least_cell_bytes, machine_)});
  return known;
}

/// If every tile has a part of every slab, all of them share in loading and in sending each.
const Placement* Planner::spread_for_slabs(const Plan& plan, int read, Bytes least_cell_bytes) {
  const Access& access = plan.problem->compute.reads[read];
  const auto [axis, begin, size] = plan.weighing.slab;
  const auto dim = std::ranges::find(access.dims, Index::of(axis)) - access.dims.begin();
  if (dim == std::ssize(access.dims) || plan.grid().cells[axis] > 1) return plan.reads[read];
  TensorType slice = plan.problem->inputs[read];
  const Lanes lanes = plan.form().reads[read];
  const int64_t grain = dim == lanes.dim ? lanes.group : 1;
  const int64_t extent = std::exchange(slice.shape[dim], grain);
  Layout layout = spread_for(slice, lanes, read_blocks(access, slice.shape, lanes, plan.grid()),
                             least_cell_bytes / ceil_div(size, grain))
                      ->layout;
  layout.shape[dim] = extent;
  layout.chunks[dim] = round_up(extent, grain);
  const Bytes usual = plan.reads[read]->layout.cell_bytes();
  return layout.cell_bytes() <= usual + usual / 2 ? intern({layout}) : plan.reads[read];
}

Planner::SearchKey Planner::search_key(const Request& request) {
  SearchKey key{
      .problem = request.problem, .pressure = request.pressure, .lane_axis = request.lane_axis};
  for (const auto [dim, group] : lanes_of(request)) key.lanes.emplace_back(dim, group);
  return key;
}

Objective Planner::objective(const Pressure& pressure) const {
  return {machine_, model_, pressure};
}

void Planner::prefetch(std::span<const Request> requests) {
  std::vector<std::pair<const Request*, std::vector<Candidate>*>> missing;
  for (const Request& request : requests) {
    if (request.target || request.pin) continue;
    const auto [place, is_new] = searches_.try_emplace(search_key(request));
    if (is_new) missing.emplace_back(&request, &place->second);
  }
  tbb::parallel_for_each(missing, [&](const auto& job) {
    const Request& request = *job.first;
    const Problem& problem = this->problem(request.problem);
    const std::vector<Lanes> lanes = lanes_of(request);
    Offer offer{problem, lanes, machine_};
    if (request.lane_axis >= 0) offer.lane_axis = request.lane_axis;
    std::vector<Form> forms = forms_of(offer);
    *job.second = search_candidates(problem, std::move(forms), lanes, objective(request.pressure));
  });
}

std::shared_ptr<const Form> Planner::form(const Request& request, int lane_axis) {
  auto& form = forms_[{search_key(request), lane_axis}];
  if (!form) {
    form = std::make_shared<const Form>(
        forms_of({problem(request.problem), lanes_of(request), machine_, false, lane_axis}).at(0));
  }
  return form;
}

std::vector<Candidate> Planner::pinned(const Request& request) {
  const Problem& problem = this->problem(request.problem);
  const Pin& pin = *request.pin;
  std::vector<Form> forms = forms_of({problem, lanes_of(request), machine_, true});
  std::vector<std::string> names;
  for (const Form& form : forms) names.push_back(to_string(form));
  const auto found = std::ranges::find(names, pin.form);
  require(found != names.end(), "'{}' is not one of its forms: '{}'", pin.form,
          fmt::join(names, "', '"));
  Candidate candidate{std::make_shared<const Form>(std::move(forms[found - names.begin()])),
                      Grid(problem.compute.extents)};
  Grid& grid = candidate.grid;
  const Shape chunks =
      chunks_of(pin, Shape(grid.extents.begin(), grid.extents.begin() + problem.rank));
  double tiles = 1;
  for (int axis = 0; axis < problem.rank; ++axis) {
    grid.cut(axis, chunks[axis]);
    tiles *= static_cast<double>(grid.cells[axis]);
  }
  require(tiles <= static_cast<double>(machine_.tiles), "it needs {} tiles, and a chip has {}",
          tiles, machine_.tiles);
  require(can_write(problem, *candidate.form, grid, machine_),
          "it cuts the lanes within a word, or cuts a row that must stay on one tile");
  std::vector<Candidate> candidates = {candidate};
  for (size_t k = 0; k < request.sources.size(); ++k) {
    if (!request.sources[k]) continue;
    const auto same = grid_following(problem.compute.reads[k], request.sources[k]->layout,
                                     problem.compute.extents);
    if (same && same->chunks == grid.chunks) candidates.push_back({candidate.form, *same, true});
  }
  return candidates;
}

std::vector<Candidate> Planner::candidates(const Request& request) {
  const Problem& problem = this->problem(request.problem);
  const Shape& extents = problem.compute.extents;
  if (request.pin && !request.target) return pinned(request);
  if (request.target) {
    const Layout& layout = request.target->layout;
    return {{form(request, layout.lane),
             *grid_following(Access::identity(problem.rank), layout, extents), true}};
  }
  prefetch({&request, 1});
  std::vector<Candidate> candidates = searches_.at(search_key(request));

  // Staying where an input lies needs no exchange for it. Other lanes may suit the next op.
  std::vector<std::shared_ptr<const Form>> forms;
  if (problem.expr() && request.lane_axis < 0) {
    for (int axis = 0; axis < problem.rank; ++axis) {
      if (extents[axis] > 1 || (axis == 0 && volume(extents, AxisSet::first(problem.rank)) == 1)) {
        forms.push_back(form(request, axis));
      }
    }
  } else {
    for (const Candidate& candidate : candidates) {
      if (forms.empty() || forms.back() != candidate.form) forms.push_back(candidate.form);
    }
  }
  for (size_t k = 0; k < request.sources.size(); ++k) {
    if (!request.sources[k]) continue;
    const auto grid = grid_following(problem.compute.reads[k], request.sources[k]->layout, extents);
    for (size_t n = 0; grid && n < forms.size(); ++n) {
      if (can_write(problem, *forms[n], *grid, machine_))
        candidates.push_back({forms[n], *grid, true});
    }
  }
  return candidates;
}

Plan Planner::complete(const Request& request, Candidate candidate, const Weighing& weighing) {
  const Problem& problem = this->problem(request.problem);
  if (!candidate.numbered) candidate.grid.number_tiles(weighing.inner_axis);
  Plan plan{problems_[request.problem], std::move(candidate), weighing, request.sources};
  for (size_t k = 0; k < problem.outputs.size(); ++k) {
    plan.writes.push_back(
        request.target && k == request.target_output
            ? request.target
            : intern(place_output(problem, k, plan.form(), plan.grid(), machine_)));
    const int variable = request.overwrites.empty() ? -1 : request.overwrites[k];
    if (variable >= 0 && !plan.reads[variable]) plan.reads[variable] = plan.writes[k];
  }
  plan.weighing.in_place = {};
  for (int k = 0; k < std::ssize(plan.reads); ++k) {
    const Access& access = problem.compute.reads[k];
    const TensorType& tensor = problem.inputs[k];
    const Lanes lanes = plan.form().reads[k];
    if (!plan.reads[k]) {
      plan.reads[k] =
          weighing.in_place.has(k)
              ? intern({place_in_cells(access, tensor, lanes, plan.grid(), machine_)})
              : spread_for(tensor, lanes, read_blocks(access, tensor.shape, lanes, plan.grid()),
                           request.pressure.least_cell_bytes);
      if (weighing.double_buffered && !weighing.in_place.has(k))
        plan.reads[k] = spread_for_slabs(plan, k, request.pressure.least_cell_bytes);
      if (request.pressure.levels_weights && !weighing.in_place.has(k)) {
        const Placement* even =
            spread_for(tensor, lanes, tensor.shape, request.pressure.least_cell_bytes);
        if (even->layout.cell_bytes() < plan.reads[k]->layout.cell_bytes()) plan.reads[k] = even;
      }
      if (machine_.exchange.topology->has_links() && !weighing.in_place.has(k))
        plan.reads[k] = intern({near_readers(plan.reads[k]->layout, access, plan.grid())});
    }
    if (lies_ready(problem, plan.form(), k, plan.reads[k]->layout, plan.grid()))
      plan.weighing.in_place.add(k);
  }
  return plan;
}

const std::vector<Plan>& Planner::plans(const Request& request) {
  std::vector<Plan>& plans = plans_[request];
  if (!plans.empty()) return plans;
  std::vector<Source> sources;
  for (const Placement* source : request.sources) {
    sources.push_back(source ? Source{Source::Kind::Placed, &source->layout} : Source{});
  }
  const std::vector<Candidate> all = candidates(request);
  std::vector<std::pair<Weighing, const Candidate*>> weighed;
  for (const Candidate& candidate : all) {
    weighed.emplace_back(
        weigh(problem(request.problem), candidate, sources, objective(request.pressure)),
        &candidate);
  }
  std::ranges::stable_sort(weighed, {}, [](const auto& entry) { return entry.first.total(); });

  // The best of each kind of lanes goes through, since that is what the next op cares about most.
  std::vector<std::pair<int, int64_t>> kinds;
  for (const auto& [weighing, candidate] : weighed) {
    const int lane = candidate->form->kernel.lane_axis;
    const std::pair kind(lane,
                         std::min(candidate->grid.chunks[lane] & -candidate->grid.chunks[lane],
                                  full_group(DType::F16, machine_)));
    const bool is_new_kind = std::ranges::count(kinds, kind) == 0;
    if (plans.size() >= (is_new_kind ? 2 * kPlansKept : kPlansKept)) continue;
    Plan plan = complete(request, *candidate, weighing);
    if (std::ranges::count(plans, plan.writes, &Plan::writes) != 0) continue;
    kinds.push_back(kind);
    plans.push_back(std::move(plan));
  }
  ensure(!plans.empty(), "no plan for {}", signature(problem(request.problem)));
  for (Plan& plan : plans) plan.siblings = &plans;
  return plans;
}

}  // namespace quiltsim
