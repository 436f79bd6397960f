#pragma once

#include <memory>

#include "jobs/sweep/design.h"

namespace quiltsim {

struct SearchAxis {
  size_t choices = 1;
  /// Where each choice lies, from 0 to 1. Empty if the choices have no order.
  std::vector<double> positions;
};
using SearchSpace = std::vector<SearchAxis>;

/// A Gaussian process that predicts a value for any design from those of a few. Each axis has a
/// length scale of its own, by maximum likelihood.
class Surrogate {
 public:
  struct Belief {
    double mean = 0;
    double deviation = 0;
  };

  /// `space` must outlive it. There is at least one design.
  Surrogate(const SearchSpace& space, std::vector<Design> designs,
            const std::vector<double>& values);
  ~Surrogate();

  Belief at(const Design& design) const;
  /// Takes its own prediction as known. No mean changes, but doubt near the design falls.
  void assume(const Design& design);

 private:
  struct Model;
  std::unique_ptr<Model> model_;
};

}  // namespace quiltsim
