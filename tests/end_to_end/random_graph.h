#pragma once

#include "compiler/graph/builder.h"
#include "support/reference.h"

namespace quiltsim {

struct Dice {
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine() % (most - least + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[between(0, std::ssize(items) - 1)];
  }

  std::mt19937 engine;
};

/// A graph of random primitives and views. Its values are whole numbers that every type holds
/// exactly, so no order of summation changes them; only outputs named "near..." are inexact.
/// A smooth graph has fractions in fp32 and a gradient instead, and all its outputs are inexact.
class RandomGraph {
 public:
  enum class Kind : std::uint8_t { Exact, Smooth, OneConvolution };

  RandomGraph(Dice& dice, Kind kind);
  /// New values for every input.
  NamedTensors feed();

  Graph graph;

 private:
  struct Value {
    TensorId id;
    double bound = 0;  ///< On the magnitudes of its elements.
  };
  struct Feed {
    std::string name;
    TensorInfo info;
    Interval range;
  };

  int64_t extent();
  Shape shape(int64_t rank);
  DType type();
  AxisSet axes(Value x);
  Tensor numbers(DType type, const Shape& shape, Interval range);
  Value fresh(DType type, const Shape& shape, Interval range = {-2, 2});
  /// An earlier value with elements, and a rank in this range.
  Value earlier(int64_t least_rank = 0, int64_t most_rank = 5);
  /// Made of an earlier value, or else new.
  Value shaped(DType type, const Shape& shape);
  Value within(Value x, double bound);
  void send(TensorId tensor, bool exact);

  Value view(Value x);
  Value reshape(Value x);
  Value slice(Value x);
  Value pad(Value x);
  Value concat(Value x);
  Value elementwise();
  Value reduction();
  Value matmul();
  Value convolution();
  Value pool();
  Value gather();
  Value look_up(Value x);
  Value logic();
  Value poison();
  Value scatter();
  Value normalise();
  Value variable();
  Value any_op();

  Dice& dice_;
  bool smooth_;
  bool poisoned_ = false;
  DType usual_;
  Builder builder_{graph};
  std::vector<Value> values_;
  std::vector<Feed> feeds_;
  std::vector<Value> variables_;
};

}  // namespace quiltsim
