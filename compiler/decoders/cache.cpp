#include "compiler/decoders/cache.h"

#include <algorithm>
#include <limits>

#include "compiler/decoders/block_attention.h"
#include "compiler/graph/scales.h"
#include "compiler/passes/quantise.h"

namespace quiltsim {
namespace {

using Vals = std::vector<Val>;
using Tensors = std::vector<TensorId>;
using Block = BlockAttention::Block;

/// In [batch, groups, positions, size].
constexpr int kPositions = 2, kSize = 3;
constexpr int64_t kGrain = 32;

/// One layer's use of the cache in one pass.
class CacheUse {
 public:
  CacheUse(RegionBuilder& builder, const CacheOptions& options, const Passes& passes,
           const AttentionLayer& layer, std::array<Cache::Parts, 2>& parts, TensorId queries,
           std::array<TensorId, 2> fresh)
      : builder_(builder),
        options_(options),
        passes_(passes),
        layer_(layer),
        parts_(parts),
        fresh_(fresh),
        type_(builder.type(queries)),
        window_(layer.window < passes.end() ? layer.window : std::nullopt),
        attention_(builder, queries, builder.shape(fresh[0])[1], builder.shape(fresh[1])[kSize],
                   layer.scale) {}

  /// Makes the parts, and returns their bytes for one position.
  Bytes make_parts() {
    Bytes bytes = 0;
    for (const int kind : {0, 1}) {
      for (const TensorId part : encoded(fresh_[kind])) {
        RemoteTensor remote{layer_.name + (kind == 0 ? ".keys" : ".values"), builder_.type(part),
                            builder_.shape(part)};
        if (!parts_[kind].empty()) remote.name += kScalesSuffix;
        remote.shape[kPositions] = options_.capacity;
        remote.shape.insert(remote.shape.begin(), layer_.layers);
        bytes += remote.bytes() / options_.capacity;
        parts_[kind].push_back({options_.resident_block
                                    ? RemoteId()
                                    : builder_.graph().execution.remotes.add(remote)});
      }
    }
    return bytes;
  }

  TensorId attend() {
    if (options_.resident_block) {
      for (int64_t start = 0; start < passes_.end(); start += *options_.resident_block)
        add_resident(start, *options_.resident_block);
    } else {
      store();
      window_ ? add_window() : add_all();
    }
    return attention_.result();
  }

 private:
  DType stored_type() const { return options_.type.value_or(type_); }

  Quantisation quantisation(TensorId x) const {
    return quantisation_for(stored_type(), builder_.shape(x), AxisSet::of(kSize), kSize);
  }

  Tensors encoded(TensorId x) {
    if (!is_narrow(stored_type())) return {builder_.cast(x, stored_type())};
    const auto [codes, scales] = quantised(builder_, x, quantisation(x));
    return {codes, scales};
  }

  TensorId decoded(const Tensors& parts) {
    if (parts.size() == 1) return builder_.cast(parts[0], type_);
    return dequantised(builder_, {parts[0], parts[1]}, quantisation(parts[0]).block, type_);
  }

  /// `first_key` is given the pass's position, and then the values of `more`.
  TensorId mask(int64_t keys, const Formula& first_key, const Tensors& more = {}) {
    Tensors inputs = {passes_.position};
    inputs.insert(inputs.end(), more.begin(), more.end());
    inputs.push_back(builder_.iota(DType::I32, passes_.length, 0, 2));
    inputs.push_back(builder_.iota(DType::I32, keys));
    return builder_.map(inputs, [&](const Vals& v) {
      const Val query = v[0] + v[v.size() - 2], key = first_key(v) + v.back();
      Val sees = key <= query;
      if (window_) {
        sees = call(Fn::And, sees,
                    call(Fn::And, key >= 0, query - key < static_cast<double>(*window_)));
      }
      const Val zero(v[0].expr(), ExprNode{.type = type_});
      return select(sees, zero, zero.constant(-std::numeric_limits<double>::infinity()));
    });
  }

  static Formula fixed(int64_t position) {
    return [=](const Vals& v) { return v[0].constant(static_cast<double>(position)); };
  }

  // ---- In remote memory. Its copies lie in loops of one trip: their addresses vary, and the steps
  // around a loop are timed apart from it, so the weights' loads take the same time in every pass.

  RemoteWindow window_at(const Index& position) const {
    return {{layer_.layer, {}, {}, position, {}}};
  }

  void store() {
    std::vector<std::pair<RemoteId, TensorId>> stores;
    for (const int kind : {0, 1}) {
      const Tensors parts = encoded(fresh_[kind]);
      for (size_t k = 0; k < parts.size(); ++k) {
        Shape shape = builder_.shape(parts[k]);
        shape.insert(shape.begin(), 1);
        stores.emplace_back(parts_[kind][k].remote,
                            builder_.deferred(builder_.reshape(parts[k], shape)));
      }
    }
    builder_.open(1);
    for (const auto& [remote, part] : stores)
      builder_.add(op::Store{remote, window_at(passes_.start())}, {part}, {});
    builder_.close();
  }

  Block load(const Index& start, int64_t positions, TensorId mask = {}) {
    std::array<Tensors, 2> loaded;
    builder_.open(1);
    for (const int kind : {0, 1}) {
      for (const Cache::Part& part : parts_[kind]) {
        const RemoteTensor& remote = builder_.graph().execution.remotes[part.remote];
        Shape shape = remote.shape;
        shape[0] = 1;
        shape[1 + kPositions] = positions;
        const op::Load load{.from = part.remote, .window = window_at(start)};
        const TensorId block = builder_.add(load, {}, {{remote.type, shape, remote.name}})[0];
        loaded[kind].push_back(builder_.reshape(block, {shape.begin() + 1, shape.end()}));
      }
    }
    builder_.close();
    return {decoded(loaded[0]), decoded(loaded[1]), mask};
  }

  /// The positions before the first pass, then those of each digit, then the open block.
  void add_all() {
    const int64_t blocks = ceil_div(passes_.first, passes_.most_keys);
    const int64_t size =
        blocks < 2 ? passes_.most_keys
                   : std::min(passes_.most_keys, round_up(ceil_div(passes_.first, blocks), kGrain));
    const int64_t whole = passes_.first / size;
    if (whole > 0)
      attention_.add_loop(whole, {}, [&](const Index& block) { return load(block * size, size); });
    const int64_t rest = passes_.first - whole * size;
    if (passes_.digits.empty() && rest + passes_.open_positions <= passes_.most_keys) {
      const int64_t keys = rest + passes_.open_positions;
      return attention_.add(load({.offset = whole * size}, keys, mask(keys, fixed(whole * size))));
    }
    if (rest > 0) attention_.add(load({.offset = whole * size}, rest));
    for (const Passes::Digit& digit : passes_.digits) {
      attention_.add_loop(digit.count - 1, digit.counter, [&](const Index& block) {
        return load(digit.start + block * digit.positions, digit.positions);
      });
    }
    const int64_t keys = passes_.open_positions;
    const auto first_key = [&](const Vals& v) {
      const Val written = v[0] - static_cast<double>(passes_.first);
      return keys == passes_.length ? v[0]
                                    : v[0] - call(Fn::And, written, static_cast<double>(keys - 1));
    };
    attention_.add(load(passes_.open_start, keys,
                        mask(keys, passes_.digits.empty() ? fixed(passes_.first) : first_key)));
  }

  /// Blocks go back from the pass's last position. The prompt's stop at its first.
  void add_window() {
    const bool is_prompt = passes_.first == 0;
    const int64_t seen = *window_ + passes_.length - 1;
    const int64_t size =
        is_prompt ? passes_.length : ceil_div(seen, ceil_div(seen, passes_.most_keys));
    const int64_t blocks = std::min(ceil_div(seen, size), ceil_div(passes_.end(), size));
    const TensorId back =
        builder_.filled(DType::I32, {1}, static_cast<double>(size - passes_.length));
    std::optional<Index> trips;
    if (is_prompt && blocks > 1) trips = passes_.number + 1;
    attention_.add_loop(blocks, trips, [&](const Index& block) {
      const TensorId hidden = mask(size, [](const Vals& v) { return v[0] - v[1]; }, {back});
      if (blocks > 1) {
        builder_.assign(back, builder_.map({back}, [&](const Vals& v) {
          return v[0] + static_cast<double>(size);
        }));
      }
      return load(passes_.start() + block * -size + (passes_.length - size), size, hidden);
    });
  }

  // ---- In SRAM

  /// A block takes part from the first pass that reaches it.
  void add_resident(int64_t start, int64_t size) {
    std::optional<Index> trips;
    if (start >= passes_.first + passes_.length) trips = passes_.start() + (passes_.length - start);
    const bool is_past = start + size <= passes_.first;
    attention_.add_loop(1, trips, [&](const Index& /*trip*/) {
      const auto part = [&](int kind) {
        return decoded(is_past ? kept(kind, start) : updated(kind, start, size));
      };
      return Block{part(0), part(1), is_past && !window_ ? TensorId() : mask(size, fixed(start))};
    });
  }

  Tensors kept(int kind, int64_t start) {
    Tensors parts;
    for (const Cache::Part& part : parts_[kind])
      parts.push_back(builder_.hoisted([&] { return builder_.deferred(part.blocks.at(start)); }));
    return parts;
  }

  Tensors updated(int kind, int64_t start, int64_t size) {
    const auto last = static_cast<double>(passes_.length - 1);
    const auto step = [&](const Vals& v) { return v[0] + static_cast<double>(start) - v[1]; };
    const Tensors places = {builder_.iota(DType::I32, size), passes_.position};
    TensorId fresh = fresh_[kind];
    if (passes_.length > 1) {
      const TensorId sources = builder_.map(
          places, [&](const Vals& v) { return call(Fn::Min, call(Fn::Max, step(v), 0.0), last); });
      fresh = builder_.gather(fresh, sources, kPositions);
    }
    const TensorId written = builder_.reshape(
        builder_.map(places,
                     [&](const Vals& v) { return call(Fn::And, step(v) >= 0, step(v) <= last); }),
        {size, 1});
    Tensors parts = encoded(fresh);
    for (size_t k = 0; k < parts.size(); ++k) {
      TensorId& latest = parts_[kind][k].blocks[start];
      Shape shape = builder_.shape(parts[k]);
      shape[kPositions] = size;
      const TensorId variable = builder_.hoisted([&] {
        return latest.valid() ? builder_.deferred(latest)
                              : builder_.filled(builder_.type(parts[k]), shape, 0);
      });
      latest = parts[k] = builder_.map(Fn::Select, {written, parts[k], variable});
      builder_.assign(variable, latest);
    }
    return parts;
  }

  RegionBuilder& builder_;
  const CacheOptions& options_;
  const Passes& passes_;
  const AttentionLayer& layer_;
  std::array<Cache::Parts, 2>& parts_;
  const std::array<TensorId, 2> fresh_;
  const DType type_;
  const std::optional<int64_t> window_;  ///< Only if it hides anything in these passes.
  BlockAttention attention_;
};

}  // namespace

TensorId Cache::attend(const Passes& passes, const AttentionLayer& layer, TensorId queries,
                       TensorId keys, TensorId values) {
  const auto [parts, is_new] = layers_.try_emplace(layer.name);
  CacheUse use(builder_, options_, passes, layer, parts->second, queries, {keys, values});
  if (is_new) position_bytes_ += use.make_parts();
  return use.attend();
}

bool Cache::holds(RemoteId remote) const {
  return std::ranges::any_of(layers_, [&](const auto& layer) {
    return std::ranges::any_of(layer.second, [&](const Parts& parts) {
      return std::ranges::count(parts, remote, &Part::remote) > 0;
    });
  });
}

}  // namespace quiltsim
