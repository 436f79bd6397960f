#include <algorithm>
#include <set>

#include "compiler/alias/nesting.h"
#include "compiler/graph/editing.h"
#include "compiler/plan/edges.h"
#include "compiler/plan/first_copies.h"
#include "compiler/plan/link_ends.h"
#include "compiler/plan/make_ops.h"

namespace quiltsim {
namespace {

/// Up to this many partial results are not worth combining in two levels.
constexpr int64_t kFewParts = 16;

/// One step that a path could take next.
struct Option {
  const Path* path = nullptr;
  Decision decision;
  Request request;
};

int64_t parts_of(const Placement& placement) {
  return volume(placement.layout.shape, AxisSet::first(placement.partial_dims));
}

bool has_partials(const std::vector<const Placement*>& sources) {
  return std::ranges::any_of(
      sources, [](const Placement* source) { return source && source->partial_dims > 0; });
}

/// A pinned product can round its sums only if it leaves them whole.
bool leaves_sums_whole(const Pin& pin, const op::Compute& compute) {
  const Shape& numbers = pin.chunks.empty() ? pin.splits : pin.chunks;
  return numbers.size() == compute.extents.size() && std::ranges::min(numbers) > 0 &&
         volume(numbers, compute.reduced) ==
             (pin.chunks.empty() ? 1 : volume(compute.extents, compute.reduced));
}

/// For each tensor that may lie inside a concatenation: the dimension that it is joined along, as
/// only lanes along that one make it contiguous there. Otherwise -1.
Table<TensorId, int> lanes_for_nesting(const Graph& graph, const std::vector<AxisSet>& nestable) {
  Table<TensorId, int> lanes(graph.tensors.size(), -1);
  for (size_t position = 0; position < graph.ops.size(); ++position) {
    const Op& op = graph.ops[position];
    for (int k = 0; !nestable[position].empty() && k < std::ssize(op.inputs); ++k) {
      const Shape& part = graph.shape(op.inputs[k]);
      const auto dim = std::ranges::mismatch(part, graph.shape(op.outputs[0])).in1;
      if (nestable[position].has(k) && dim != part.end() && *dim > 1)
        lanes[op.inputs[k]] = static_cast<int>(dim - part.begin());
    }
  }
  return lanes;
}

/// Offers the beam each op in turn: the edges into it, the op itself, and the edge out of it.
class Chooser {
 public:
  Chooser(Graph& graph, Planner& planner, const ChoiceOptions& options)
      : graph_(graph),
        planner_(planner),
        options_(options),
        edges_(find_edges(graph, planner.machine().tiles, options.fuse)),
        nestable_(options.inplace ? nestable_reads(graph) : std::vector<AxisSet>(graph.ops.size())),
        nesting_lanes_(lanes_for_nesting(graph, nestable_)),
        first_copies_(first_copies_of(graph, planner.machine(), options.leading_loop)),
        row_copies_(row_copies_of(graph, options.leading_loop)),
        arrivals_(arrivals_of(graph, options.link_ends, planner)),
        beam_(graph, options.beam) {}

  std::vector<Decision> run() {
    double done = 0;
    for (const size_t position : planning_order(graph_, options_.leading_loop)) {
      position_ = position;
      if (op().as<op::Compute>()) {
        const Problem whole = summed_problem();
        layer_ = planner_.add(whole);
        for (int k = 0; k < std::ssize(op().inputs); ++k) offer_relayout(k);
        offer_op();
        if (edges().two_levels) offer_first_level(whole);
        offer_finish(whole);
      }
      if (op().as<op::PutSlab>()) slab_of_[op().outputs[0]] = op().inputs[0];
      if (options_.progress) options_.progress(done++ / static_cast<double>(graph_.ops.size()));
    }
    std::vector<Decision> decisions = std::move(beam_).finish();
    std::ranges::stable_sort(decisions, {}, &Decision::op);
    return decisions;
  }

 private:
  const Op& op() const { return graph_.ops[position_]; }
  const Edges& edges() const { return edges_[position_]; }

  Option option(const Path& path, int edge, ProblemId problem,
                std::vector<const Placement*> sources, bool may_share = false) {
    const Problem& plain = planner_.problem(problem);
    Bytes results = 0;
    for (size_t k = 0; k < plain.outputs.size(); ++k) {
      const AxisSet axes =
          AxisSet::first(plain.rank) - (plain.per_row(k) ? plain.compute.reduced : AxisSet{});
      results +=
          bytes_of(plain.wide_sums.value_or(plain.outputs[k]), volume(plain.compute.extents, axes));
    }
    return {&path,
            {position_, edge, nullptr, problem, layer_},
            {.problem =
                 has_partials(sources) ? planner_.absorbing(problem, sources, may_share) : problem,
             .sources = std::move(sources),
             .pressure = options_.pressure(layer_, results)}};
  }

  /// Every path that the options lead to. A pin may suit only some layouts of the inputs, so it is
  /// refused only if it suits none.
  std::vector<Path> take(const std::vector<Option>& options) {
    std::vector<Request> requests;
    for (const Option& option : options) requests.push_back(option.request);
    planner_.prefetch(requests);
    std::vector<Path> paths;
    for (Option option : options) {
      try {
        for (const Plan& plan : planner_.plans(option.request)) {
          option.decision.plan = &plan;
          paths.push_back(beam_.extended(*option.path, option.decision));
        }
      } catch (const InputError& error) {
        if (!option.request.pin) throw;
        pin_fault_ = error.what();
      }
    }
    return paths;
  }

  /// A step on an edge pays off only later, so the paths without it all go on.
  void offer_optional(int edge, std::vector<Path> rivals, std::vector<Path> others = {}) {
    for (const Path& path : beam_.paths())
      others.push_back(beam_.extended(path, {position_, edge}));
    beam_.advance(std::move(rivals), std::move(others));
  }

  /// An input that has no layout yet will get the right lanes anyway.
  void offer_relayout(int k) {
    const TensorId input = op().inputs[k];
    const int lanes = edges().preferred_lanes[k];
    if (lanes < 0 || !beam_.placement(beam_.paths()[0], input)) return;
    const DType type = graph_.type(input);
    const ProblemId copy = planner_.add(copy_problem(graph_.shape(input), {type}, {type}));
    std::vector<Option> options;
    for (const Path& path : beam_.paths()) {
      const Placement* source = beam_.placement(path, input);
      if (source->layout.lane == lanes) continue;
      options.emplace_back(option(path, k, copy, {source})).request.lane_axis = lanes;
    }
    offer_optional(k, take(options));
  }

  /// Remote memory does not transpose, so a load keeps the lanes of its tensor's first copy.
  const Placement* as_in_remote_memory(const Path& path, TensorId loaded) {
    if (row_copies_.contains(loaded)) return in_whole_rows(type_of(graph_, loaded), planner_);
    const auto first = first_copies_.find(loaded);
    if (first == first_copies_.end()) return nullptr;
    return placement_like(beam_.placement(path, first->second), graph_.shape(loaded), planner_);
  }

  /// Whether the op sets the variable that it reads, with its elements in other places.
  bool permutes(size_t read) const {
    const auto sets = [&](TensorId output) {
      return beam_.variable_of(output) == op().inputs[read];
    };
    if (std::ranges::none_of(op().outputs, sets)) return false;
    const op::Compute& compute = *op().as<op::Compute>();
    return !is_aligned({compute.reads[read].dims}, compute.extents,
                       graph_.shape(op().inputs[read]));
  }

  std::vector<const Placement*> sources_on(const Path& path) {
    std::vector<const Placement*> sources;
    for (const TensorId input : op().inputs) {
      const auto slab = slab_of_.find(input);
      const Placement* source =
          slab == slab_of_.end()
              ? beam_.placement(path, input)
              : stack_of(*beam_.placement(path, slab->second), graph_.shape(input), planner_);
      if (!source && arrivals_.contains(input)) source = arrivals_.at(input);
      if (!source) source = as_in_remote_memory(path, input);
      // Two uses of one tensor could want it in two places.
      if (!source && (std::ranges::count(op().inputs, input) > 1 || permutes(sources.size())))
        source = default_placement(graph_, input, planner_);
      sources.push_back(source);
    }
    for (const Decision& step : path.recent) {
      if (step.op == position_ && step.plan) sources[step.edge] = step.plan->writes[0];
    }
    return sources;
  }

  /// A result that is assigned to a variable takes the variable's layout.
  void follow_variables(const Path& path, Request& request) const {
    for (size_t k = 0; k < op().outputs.size(); ++k) {
      const TensorId variable = beam_.variable_of(op().outputs[k]);
      if (!variable.valid()) continue;
      const auto read = std::ranges::find(op().inputs, variable) - op().inputs.begin();
      const bool is_read = read < std::ssize(op().inputs);
      request.overwrites.resize(op().outputs.size(), -1);
      request.overwrites[k] = is_read ? static_cast<int>(read) : -1;
      if (const Placement* placed =
              is_read ? request.sources[read] : beam_.placement(path, variable)) {
        ensure(!request.target, "{} sets two variables that both have a layout", op().origin.name);
        request.target = placed;
        request.target_output = k;
      }
    }
  }

  std::optional<Pin> users_pin() {
    if (!options_.pins || options_.pins->empty()) return {};
    const Origin& origin = op().origin;
    const int64_t step = steps_seen_[{origin.name, op().site.pass, op().site.segment}]++;
    const auto found = options_.pins->find({origin.name, op().site.pass, step});
    return found == options_.pins->end() ? std::nullopt : std::optional(found->second);
  }

  /// The pin's folding; or without a pin, none, and each that suits the first input's lanes.
  std::vector<Folding> foldings(const Problem& whole, std::optional<Pin>& pin,
                                const Placement* source) const {
    if (pin) return {take_folding(pin->form)};
    std::vector<Folding> foldings;
    const int axis =
        source && source->partial_dims == 0
            ? axis_along(whole.compute.reads[0], source->layout.lane, whole.compute.extents)
            : -1;
    if (axis >= 0) foldings = foldings_of(whole, axis, planner_.machine());
    foldings.insert(foldings.begin(), Folding());
    return foldings;
  }

  /// The problem that gives the op's results as they are summed.
  Problem summed_problem() const {
    Problem whole = problem_of(graph_, op());
    whole.may_join = options_.inplace && std::holds_alternative<op::Assemble>(whole.compute.body);
    whole.nestable = nestable_[position_];
    whole.may_share = edges().may_share;
    if (edges().wide_sums) whole.outputs = {*edges().wide_sums};
    return whole;
  }

  void offer_op() {
    ProblemId rounding;
    if (edges().wide_sums) {
      Problem rounded = problem_of(graph_, op());
      rounded.wide_sums = edges().wide_sums;
      rounding = planner_.add(std::move(rounded));
    }
    const std::optional<Pin> users = users_pin();
    try {
      std::vector<Option> options;
      for (const Path& path : beam_.paths()) add_op_options(path, layer_, rounding, users, options);
      std::vector<Path> paths = take(options);
      require(!paths.empty(), "{}", pin_fault_);
      // The beam may not hold both choices until the concatenation, so nesting wins a tie.
      for (Path& path : paths) {
        if (path.latest->layout.lane == nesting_lanes_[op().outputs[0]]) path.cost -= 1;
      }
      beam_.advance(std::move(paths));
    } catch (const InputError& error) {
      if (!users) throw;
      refuse("the plan pinned for {} does not suit it: {}", op().origin.name, error.what());
    }
  }

  void add_op_options(const Path& path, ProblemId plain, ProblemId rounding, std::optional<Pin> pin,
                      std::vector<Option>& options) {
    const Problem& whole = planner_.problem(plain);
    const std::vector<const Placement*> sources = sources_on(path);
    if (!pin && options_.pin_source) pin = options_.pin_source(op(), sources);
    const auto add = [&](ProblemId problem) -> Option& {
      Option& added = options.emplace_back(option(path, Decision::kTheOp, problem, sources));
      follow_variables(path, added.request);
      added.request.pin = pin;
      return added;
    };
    for (const Folding& folding : foldings(whole, pin, sources.empty() ? nullptr : sources[0])) {
      if (folding.empty()) {
        add(plain);
      } else {
        add(planner_.add(folded(whole, folding))).decision.folding =
            &*foldings_.insert(folding).first;
      }
    }
    // A search by rough costs may drop the copy, although the real layouts make it the cheaper.
    if (whole.may_join && !pin) {
      Problem copied = whole;
      copied.may_join = false;
      copied.nestable = {};
      add(planner_.add(copied));
    }
    if (rounding.valid() && (!pin || leaves_sums_whole(*pin, whole.compute))) add(rounding);
  }

  std::vector<const Placement*> results_on(const Path& path) const {
    std::vector<const Placement*> results;
    for (const TensorId output : op().outputs) results.push_back(beam_.placement(path, output));
    return results;
  }

  /// Finishing the sums here can spare the reader, or suit one that must run on few tiles.
  void offer_first_level(const Problem& whole) {
    const ProblemId copy =
        planner_.add(copy_problem(graph_.shape(op().outputs[0]), whole.outputs, whole.outputs));
    std::vector<Option> options;
    for (const Path& path : beam_.paths()) {
      const std::vector<const Placement*> results = results_on(path);
      if (parts_of(*results[0]) <= kFewParts) continue;
      for (const bool may_share : {true, false}) {
        options.push_back(option(path, Decision::kResults, copy, results, may_share));
      }
    }
    std::vector<Path> rivals = take(options), finished;
    // What partial results will cost such a reader is only a guess, so one path leaves it none.
    const auto best = std::ranges::min_element(rivals, {}, [](const Path& path) {
      return std::pair(path.latest->partial_dims > 0, path.total());
    });
    if (best != rivals.end()) {
      finished.push_back(std::move(*best));
      rivals.erase(best);
    }
    offer_optional(Decision::kResults, std::move(rivals), std::move(finished));
  }

  const Folding* folding_on(const Path& path) const {
    for (const Decision& step : path.recent) {
      if (step.op == position_ && step.folding) return step.folding;
    }
    return nullptr;
  }

  /// Combines, rounds or unfolds whatever the readers cannot take as it is.
  void offer_finish(const Problem& whole) {
    const bool combines = edges().may_share && !edges().reader_combines;
    std::vector<DType> types;
    for (const TensorId output : op().outputs) types.push_back(graph_.type(output));
    ProblemId copy;
    std::vector<Option> options;
    std::vector<Path> paths;
    for (const Path& path : beam_.paths()) {
      const std::vector<const Placement*> results = results_on(path);
      if (const Folding* folding = folding_on(path)) {
        options.push_back(
            option(path, Decision::kResults, planner_.add(unfolding(whole, *folding)), results));
      } else if (combines && (has_partials(results) || results[0]->layout.type != types[0])) {
        if (!copy.valid())
          copy = planner_.add(copy_problem(graph_.shape(op().outputs[0]), whole.outputs, types));
        options.push_back(option(path, Decision::kResults, copy, results));
      } else {
        paths.push_back(beam_.extended(path, {position_, Decision::kResults}));
      }
    }
    if (!combines && options.empty()) return;
    std::ranges::move(take(options), std::back_inserter(paths));
    beam_.advance(std::move(paths));
  }

  const Graph& graph_;
  Planner& planner_;
  const ChoiceOptions& options_;
  const std::vector<Edges> edges_;
  const std::vector<AxisSet> nestable_;
  const Table<TensorId, int> nesting_lanes_;
  const std::map<TensorId, TensorId> first_copies_;
  const std::set<TensorId> row_copies_;
  const std::map<TensorId, const Placement*> arrivals_;
  Beam beam_;
  size_t position_ = 0;
  ProblemId layer_;
  std::map<std::tuple<std::string, Pass, int32_t>, int64_t> steps_seen_;
  std::map<TensorId, TensorId> slab_of_;  ///< For each stack that a loop fills.
  std::set<Folding> foldings_;
  std::string pin_fault_;
};

}  // namespace

Schedule choose_plans(Graph graph, Planner& planner, const ChoiceOptions& options) {
  Chooser chooser(graph, planner, options);
  const std::vector<Decision> decisions = chooser.run();
  return make_ops(std::move(graph), decisions, planner, options);
}

}  // namespace quiltsim
