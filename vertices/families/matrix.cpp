// Matrix products and convolutions on the matrix unit: a family for each way of feeding it.

#include <algorithm>
#include <bit>

#include "vertices/families/gemm_code.h"
#include "vertices/families/matrix_work.h"

namespace quiltsim {
namespace {

constexpr std::string_view name_of(Feed feed) {
  return feed == Feed::Rows ? "matrix" : feed == Feed::Swept ? "swept" : "unfolded";
}

/// The forms that stream one of the two reads.
class MatrixForms {
 public:
  MatrixForms(const Offer& offer, int streamed)
      : offer_(offer),
        extents_(offer.problem.compute.extents),
        streamed_(streamed),
        access_(offer.problem.compute.reads[streamed]),
        roles_(roles_of(offer.problem, streamed)),
        mode_(*offer.machine.matrix_mode(offer.problem.product_types())),
        lanes_(roles_.outputs),
        depths_(roles_.sums) {
    if (!offer.every_form && !lanes_.empty() && !depths_.empty()) keep_promising_axes();
  }

  void add(Feed feed, std::vector<Form>& forms) const {
    for (int lane = 0; lane < std::ssize(extents_); ++lane) {
      if (!lanes_.has(lane)) continue;
      const AxisSet depths = feed == Feed::Unfolded ? unfolded_depths(lane) : depths_;
      for (int depth = 0; depth < std::ssize(extents_); ++depth) {
        if (!depths.has(depth)) continue;
        Form form = make(feed, depth, lane);
        if (feed == Feed::Swept && !can_sweep(form)) continue;
        add_loops(form, offer_,
                  feed == Feed::Swept ? std::vector<AxisSet>(1)
                                      : loop_choices(form, offer_.problem, roles_.positions));
        forms.push_back(std::move(form));
      }
    }
  }

 private:
  void keep_promising_axes() {
    const AxisSet native = native_axes(offer_.problem, offer_.sources);
    lanes_ = (native & roles_.outputs) | AxisSet::of(longest(roles_.outputs, extents_));
    depths_ = native & roles_.sums;
    if (depths_.empty()) depths_.add(longest(roles_.sums, extents_));
    if (offer_.sources[0].dim < 0 && offer_.sources[1].dim < 0 && !plain_sums().empty()) {
      depths_.add(longest(plain_sums(), extents_));
    }
  }

  /// Unfolding pays only if no single axis fills the unit's inputs as it lies.
  AxisSet unfolded_depths(int lane) const {
    if (offer_.every_form) return depths_;
    if (std::popcount(roles_.sums.bits) <= 1) return {};
    for (int depth = 0; depth < std::ssize(extents_); ++depth) {
      if (depths_.has(depth) && extents_[depth] % mode_.inputs == 0 &&
          !make(Feed::Rows, depth, lane).kernel.staged[streamed_]) {
        return {};
      }
    }
    const AxisSet plain = depths_ & plain_sums();
    return AxisSet::of(longest(plain.empty() ? depths_ : plain, extents_));
  }

  /// Windows must slide by one in a dense box.
  bool can_sweep(const Form& form) const {
    bool slides = false;
    bool dense = !form.kernel.staged[streamed_] && access_.digits.empty();
    for (int dim = 0; dim < std::ssize(access_.dims); ++dim) {
      const auto& terms = access_.dims[dim].terms;
      const AxisSet axes = access_.axes_of(access_.dims[dim]);
      const int moving = std::popcount((axes & roles_.positions).bits);
      if (dim == form.reads[streamed_].dim) {
        dense = dense && moving == 0;
        continue;
      }
      slides = slides || (moving == 1 && terms.size() > 1);
      dense = dense && moving <= 1 && (axes & roles_.groups).empty() &&
              std::ranges::all_of(terms, [&](const Term& term) {
                return term.coefficient == 1 || (moving == 1 && roles_.sums.has(term.variable));
              });
    }
    return slides && dense && access_.address_axes() == access_.axes();
  }

  /// The summed axes that are dimensions of their own in the streamed read, as channels are.
  AxisSet plain_sums() const {
    AxisSet axes;
    for (const Index& index : access_.dims) {
      if (index.terms.size() == 1) axes = axes | (access_.axes_of(index) & roles_.sums);
    }
    return axes;
  }

  Form make(Feed feed, int depth, int lane) const {
    Form form = contraction_form({.family = std::string(name_of(feed)),
                                  .lane_axis = lane,
                                  .streamed = streamed_,
                                  .depth_axis = depth},
                                 offer_, depth);
    for (size_t k = 0; k < 2; ++k) {
      if (feed == Feed::Unfolded || form.reads[k].group < std::min(mode_.inputs, extents_[depth]) ||
          !(roles_.sums - offer_.problem.compute.reads[k].address_axes()).empty()) {
        form.kernel.staged[k] = true;
      }
    }
    form.needs_groups = true;
    form.accumulates = feed != Feed::Swept && !offer_.problem.wide_sums;
    if (feed == Feed::Swept) form.padded_reads.add(streamed_);
    return form;
  }

  const Offer& offer_;
  const Shape& extents_;
  int streamed_;
  const Access& access_;
  Roles roles_;
  const MatrixMode& mode_;
  AxisSet lanes_, depths_;
};

template <Feed kFeed>
void add_forms(const Offer& offer, std::vector<Form>& forms) {
  if (!offer.problem.is_product() || !offer.machine.matrix_mode(offer.problem.product_types()))
    return;
  for (const int streamed : {0, 1}) MatrixForms(offer, streamed).add(kFeed, forms);
}

template <Feed kFeed>
void check(const Kernel& kernel, const Vertex& vertex, const Machine& machine) {
  check_contraction(kernel, vertex);
  require_mode(kernel, machine);
  for (const size_t read : {0, 1}) {
    require(kFeed != Feed::Unfolded || kernel.staged[read], "an unfolded read must be staged");
    require_vectors(kernel, vertex, read, kernel.depth_axis);
  }
  require(kFeed != Feed::Swept || !kernel.staged[*kernel.streamed],
          "a swept read cannot be staged");
}

template <Feed kFeed>
constexpr Family family() {
  return {.name = name_of(kFeed),
          .add_forms = add_forms<kFeed>,
          .check = check<kFeed>,
          .work = [](const Call& call) { return matrix_work(call, kFeed); },
          .code = gemm_code,
          .routine = "matrix",
          .loads_as_it_stores = true};
}

}  // namespace

extern constexpr Family kMatrix = family<Feed::Rows>();
extern constexpr Family kSwept = family<Feed::Swept>();
extern constexpr Family kUnfolded = family<Feed::Unfolded>();

}  // namespace quiltsim
