// The operators that onnxruntime's quantisers write.

#include "compiler/onnx/operators/quantisation.h"

namespace quiltsim {
namespace {

/// By the scale in input k and the zero point after it. Without that, in the type of input `like`.
TensorId encoded(Node& node, TensorId y, size_t k, size_t like = 0) {
  return quantised(node, coded(node, y, k, k + 1, 1), node.type(node.has(k + 1) ? k + 1 : like));
}

/// ONNX's operator of that name, between a decoding and an encoding.
Lowering unary(std::string_view name) {
  return [name](Node& node) -> ValueList {
    return encoded(node, node.as(name, decoded_input(node, 0, 1)), 3);
  };
}

Lowering binary(Fn fn) {
  return [fn](Node& node) -> ValueList {
    const TensorId left = decoded_input(node, 0, 1);
    return encoded(node, node.builder.map(fn, {left, decoded_input(node, 3, 1)}), 6);
  };
}

/// Moves the channels of a node with `channels_last` to axis 1, and those of its result back.
TensorId channels_first(Node& node, TensorId x) {
  return node.flag("channels_last") ? move_axis(node.builder, x, -1, 1) : x;
}
TensorId like_input(Node& node, TensorId y) {
  return node.flag("channels_last") ? move_axis(node.builder, y, 1, -1) : y;
}

Lowering pool(std::string_view name) {
  return [name](Node& node) -> ValueList {
    const TensorId y = node.as(name, channels_first(node, decoded_input(node, 0, 1)));
    node.builder.mark(Idiom::Quantisation);
    return encoded(node, like_input(node, y), 3);
  };
}

ValueList conv(Node& node) {
  ValueList inputs = channels_first(node, node.input(0));
  while (inputs.size() < node.input_count()) inputs.push_back(node.any(inputs.size()));
  return like_input(node, node.as("QLinearConv", inputs));
}

ValueList softmax(Node& node) {
  const TensorId x = decoded_input(node, 0, 1);
  const int axis = node.axis(-1);
  const AxisSet axes =
      node.integer("opset") < 13 ? axes_from(axis, node.rank(0)) : AxisSet::of(axis);
  return encoded(node, node.builder.softmax({axes}, x), 3);
}

ValueList concat(Node& node) {
  std::vector<TensorId> parts;
  for (size_t k = 2; k < node.input_count(); k += 3)
    parts.push_back(encoded(node, decoded_input(node, k, 1), 0));
  return node.builder.concat(parts, axis_in(node.integer("axis"), node.rank(2)));
}

ValueList where(Node& node) {
  const std::vector inputs = {node.input(0), decoded_input(node, 1, 1), decoded_input(node, 4, 1)};
  return encoded(node, node.builder.map(Fn::Select, inputs), 7);
}

ValueList gemm(Node& node) {
  Builder& builder = node.builder;
  ValueList inputs = {decoded_input(node, 0, 0),
                      decoded_input(node, 3, node.flag("transB") ? 0 : 1)};
  if (node.has(6)) {
    // The bias joins the integer sums, so alpha scales it too.
    const TensorId bias = decoded_bias(builder, node.input(6), flatten(builder, node.input(1)),
                                       flatten(builder, node.input(4)));
    inputs.emplace_back(
        builder.map({bias}, [&](const Vals& v) { return v[0] * node.real("alpha", 1); }));
  }
  const TensorId y = node.as("Gemm", inputs);
  return node.has(7) ? encoded(node, y, 7) : y;
}

/// The float product of `left`, which has its zero point off, and input 1.
TensorId scaled_product(Node& node, TensorId left, TensorId left_scale, size_t scale, size_t zero) {
  Builder& builder = node.builder;
  const TensorId sums = numpy_matmul(builder, left, centred(node, node.input(1), zero, -1));
  const TensorId scales = builder.map(Fn::Mul, {left_scale, parameter(node, scale, sums, -1)});
  const TensorId y = builder.map({builder.cast(sums, DType::F32), scales}, [](const Vals& v) {
    return (v[0] * v[1].to(DType::F32)).to(v[1].type());
  });
  return node.has(zero + 1) ? builder.map(Fn::Add, {y, node.input(zero + 1)}) : y;
}

ValueList integer_matmul(Node& node) {
  // Either scale may be the list, which lies along the result's last axis.
  return scaled_product(node, centred(node, node.input(0), 4, -2), node.input(2), 3, 5);
}

ValueList dynamic_matmul(Node& node) {
  const ValueList parts = node.all_as("DynamicQuantizeLinear", node.input(0));
  const TensorId left = node.builder.map({parts[0].tensor, parts[2].tensor}, [](const Vals& v) {
    return v[0].to(DType::I32) - v[1].to(DType::I32);
  });
  return scaled_product(node, left, parts[1].tensor, 2, 3);
}

/// The weight that input k is, or is a reshape of; or null.
const op::Stored* weight_of(Node& node, size_t k) {
  Constants& constants = node.state.constants;
  const auto* stored =
      constants.producer(constants.before_reshapes(node.input(k))).as<op::Stored>();
  return stored && stored->source ? stored : nullptr;
}

/// The codes in the bytes of input k, low bits first, in some shape. Those of a weight stay packed
/// on the chip, and the tiles take apart any others. `centres` takes the middle code off a
/// weight's.
TensorId unpacked_codes(Node& node, size_t k, int64_t bits, bool centres = false) {
  Builder& builder = node.builder;
  require(bits == 2 || bits == 4 || bits == 8, "'bits' is {}, but must be 2, 4 or 8", bits);
  require(node.type(k) == DType::U8 && element_count(node.shape(k)) > 0, "input {} must hold uint8",
          k);
  if (bits == 8 && !centres) return node.input(k);
  const int64_t each = 8 / bits, count = element_count(node.shape(k)) * each;
  const op::Stored* stored = weight_of(node, k);
  if (!stored) {
    return builder.map(
        {unsqueeze(builder, node.input(k), -1), builder.iota(DType::U8, each)}, [&](const Vals& v) {
          const Val low = call(Fn::ShiftRight, v[0], v[1] * static_cast<double>(bits));
          return call(Fn::And, low, std::exp2(bits) - 1);
        });
  }
  const DType type = bits == 8   ? DType::I8
                     : bits == 4 ? (centres ? DType::I4 : DType::U4)
                                 : (centres ? DType::I2 : DType::U2);
  const TensorId bytes = node.state.constants.before_reshapes(node.input(k));
  TensorId& codes = node.state.unpacked[{bytes, type}];
  if (codes.valid()) return codes;
  // A lookup can fetch the rows of a matrix alone.
  const int64_t rows = builder.rank(bytes) > 1 ? builder.shape(bytes)[0] : 1;
  const Shape shape = {rows, count / rows};
  // Flipping its top bit turns an offset code into a signed one.
  const auto flips = static_cast<std::byte>(!centres    ? 0
                                            : bits == 8 ? 0x80
                                            : bits == 4 ? 0x88
                                                        : 0xaa);
  const auto source = [=, packed = stored->source] {
    Tensor all = packed();
    for (std::byte& item : all.bytes) item ^= flips;
    all.shape = {rows, all.size() / rows};
    if (is_packed(type)) return unpacked(all, 1, type, shape);
    all.type = type;
    return all;
  };
  return codes = builder.stored(
             {.name = stored->name, .source = source, .external = stored->external}, type, shape);
}

/// The codes of input k, whose zero points are in input 3 or else the middle code.
TensorId weight_codes(Node& node, size_t k, int64_t bits) {
  return unpacked_codes(node, k, bits, !node.has(3) && weight_of(node, k) != nullptr);
}

/// Codes in this shape, where each row of its last axis may end in padding.
TensorId as_rows(Builder& builder, TensorId list, const Shape& shape) {
  Shape padded = part(shape, 0, shape.size() - 1);
  require(element_count(shape) > 0, "the weights are empty");
  padded.push_back(element_count(builder.shape(list)) / element_count(padded));
  return builder.slice(builder.reshape(list, padded), static_cast<int>(shape.size()) - 1, 0,
                       shape.back());
}

/// The codes, the scales in input 2 and any zero points, which have an element for each block of
/// `axis`. Codes that came `packed` in bytes have such zero points too, by default the middle code.
std::vector<TensorId> block_parts(Node& node, TensorId codes, int axis, int64_t block,
                                  std::optional<int64_t> packed) {
  Builder& builder = node.builder;
  require(block > 0, "block_size is {}", block);
  Shape blocks = builder.shape(codes);
  blocks[axis] = ceil_div(blocks[axis], block);
  std::vector parts = {codes, builder.reshape(node.input(2), blocks)};
  if (node.has(3)) {
    parts.push_back(packed && node.type(3) == DType::U8
                        ? as_rows(builder, unpacked_codes(node, 3, *packed), blocks)
                        : builder.reshape(node.input(3), blocks));
  } else if (packed && traits(builder.type(codes)).lowest == 0) {
    parts.push_back(builder.scalar(DType::U8, std::exp2(*packed - 1)));
  }
  return parts;
}

TensorId decoded_blocks(Builder& builder, std::vector<TensorId> parts, int axis, int64_t block) {
  for (size_t k = 1; k < parts.size(); ++k) {
    if (builder.rank(parts[k]) > 0)
      parts[k] = spread_blocks(builder, parts[k], axis, block, builder.shape(parts[0])[axis]);
  }
  return dequantised(builder, parts, builder.type(parts[1]));
}

ValueList matmul_bits(Node& node) {
  Builder& builder = node.builder;
  node.ignore("accuracy_level");  // The least accuracy that it accepts.
  const int64_t bits = node.integer("bits", 4);
  const TensorId codes =
      as_rows(builder, weight_codes(node, 1, bits), {node.integer("N"), node.integer("K")});
  const int64_t block = node.integer("block_size");
  const TensorId weights =
      decoded_blocks(builder, block_parts(node, codes, 1, block, bits), 1, block);
  const TensorId y = numpy_matmul(builder, node.input(0), builder.transpose(weights, {1, 0}));
  return node.has(5) ? builder.map(Fn::Add, {y, node.input(5)}) : y;
}

ValueList gather_blocks(Node& node) {
  Builder& builder = node.builder;
  TensorId codes = node.input_of_rank(0, 1);
  const int64_t bits = node.integer("bits", 4);
  const bool in_bytes = node.type(0) == DType::U8;
  if (in_bytes) {
    codes = weight_codes(node, 0, bits);
    Shape shape = node.shape(0);
    shape.back() *= 8 / bits;
    codes = builder.reshape(codes, shape);
  }
  const int axis = axis_in(node.integer("quantize_axis", 1), node.rank(0));
  const int rows = axis_in(node.integer("gather_axis", 0), node.rank(0));
  const int64_t block = node.integer("block_size", 128);
  std::vector<TensorId> parts =
      block_parts(node, codes, axis, block, in_bytes ? std::optional(bits) : std::nullopt);
  if (axis == rows)
    return builder.gather(decoded_blocks(builder, parts, axis, block), node.input(1), rows);
  // Picked first, no more than a lookup's own scales leave remote memory.
  for (TensorId& x : parts) {
    if (builder.rank(x) > 0) x = builder.gather(builder.cast(x, node.type(2)), node.input(1), rows);
  }
  return decoded_blocks(builder, parts, axis < rows ? axis : axis + node.rank(1) - 1, block);
}

/// What the codes of bitsandbytes stand for: its FP4, and its NF4.
constexpr std::array<std::array<double, 16>, 2> kBnbLevels = {{
    {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, 0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3,
     -0.5, -1.0 / 6, -0.25},
    {-1, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
     0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1},
}};

ValueList matmul_bnb(Node& node) {
  Builder& builder = node.builder;
  node.ignore("training_mode");  // It only allows a gradient.
  const int64_t kind = node.integer("quant_type"), block = node.integer("block_size");
  require((kind == 0 || kind == 1) && block > 0, "quant_type is {}, and block_size {}", kind,
          block);
  const Shape shape = {node.integer("N"), node.integer("K")};
  const int64_t count = element_count(shape);
  // The first code of a byte is in its high bits.
  const TensorId pairs = builder.reshape(unpacked_codes(node, 1, 4), {ceil_div(count, 2), 2});
  const TensorId codes = builder.slice(flatten(builder, reversed(builder, pairs, 1)), 0, 0, count);
  const TensorId levels =
      table(builder, node.type(0), {16}, [kind](int64_t k) { return kBnbLevels[kind][k]; });
  const TensorId scales = spread_blocks(builder, flatten(builder, node.input(2)), 0, block, count);
  TensorId weights =
      builder.gather(levels, builder.cast(builder.reshape(codes, shape), DType::I32), 0);
  weights = builder.map(Fn::Mul, {weights, builder.reshape(scales, shape)});
  if (node.flag("transB", true)) weights = builder.transpose(weights, {1, 0});
  return numpy_matmul(builder, node.input(0), weights);
}

/// Inputs 2 to 6 are codes. Their scales start at input 8, and their zero points at 13.
ValueList embedding_norm(Node& node) {
  ValueList inputs;
  for (size_t k = 0; k < 8; ++k) {
    inputs.push_back(node.any(k));
    if (k >= 2 && k <= 6 && node.has(k))
      inputs[k] =
          dequantised(node.builder, coded(node, node.input(k), k + 6, k + 11, 0), DType::F32);
  }
  return node.all_as("com.microsoft.EmbedLayerNormalization", inputs);
}

Lowering same_as(std::string_view name) {
  return [name](Node& node) -> ValueList {
    return node.as(name, {node.any(0), node.any(1), node.any(2)});
  };
}

}  // namespace

Operators runtime_quantised_operators() {
  const auto exact = [](Lowering lower) { return marked(Idiom::Quantisation, std::move(lower)); };
  const auto decoding = [](Lowering lower) {
    return marked(Idiom::Dequantisation, std::move(lower));
  };
  return {
      {"com.microsoft.DequantizeLinear", same_as("DequantizeLinear")},
      {"com.microsoft.DynamicQuantizeMatMul", exact(dynamic_matmul)},
      {"com.microsoft.GatherBlockQuantized", decoding(gather_blocks)},
      {"com.microsoft.MatMulBnb4", matmul_bnb,
       "The weights are decoded whole before the product: by the tiles in each run, or if they are "
       "small, once by the host"},
      {"com.microsoft.MatMulIntegerToFloat", exact(integer_matmul)},
      {"com.microsoft.MatMulNBits", decoding(matmul_bits),
       "2, 4 or 8 bits. The input keeps its type at any `accuracy_level`. No `g_idx`"},
      {"com.microsoft.QEmbedLayerNormalization", decoding(embedding_norm)},
      {"com.microsoft.QGemm", exact(gemm)},
      {"com.microsoft.QLinearAdd", exact(binary(Fn::Add))},
      {"com.microsoft.QLinearAveragePool", pool("AveragePool")},
      {"com.microsoft.QLinearConcat", exact(concat)},
      {"com.microsoft.QLinearConv", conv},
      {"com.microsoft.QLinearGlobalAveragePool", pool("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", exact(unary("LeakyRelu"))},
      {"com.microsoft.QLinearMul", exact(binary(Fn::Mul))},
      {"com.microsoft.QLinearReduceMean", exact(unary("ReduceMean"))},
      {"com.microsoft.QLinearSigmoid", exact(unary("Sigmoid"))},
      {"com.microsoft.QLinearSoftmax", exact(softmax)},
      {"com.microsoft.QLinearWhere", exact(where)},
      {"com.microsoft.QuantizeLinear", same_as("QuantizeLinear")},
  };
}

}  // namespace quiltsim
