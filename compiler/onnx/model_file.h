#pragma once
#include <set>

#include "compiler/onnx/import.h"
#include "compiler/onnx/mapped_file.h"

// The contents of an ONNX file as plain data, which keeps Protobuf out of the rest of the importer.

namespace quiltsim {

/// The number of a TensorProto.DataType. Refuses those that quiltsim has no type for.
DType type_of_code(int64_t code);

struct TensorDef {
  std::string name;
  int32_t type_code = 0;
  Shape shape;
  TensorSource source;    ///< Empty if the type is not supported.
  bool external = false;  ///< Its values are not in the model's file, and may be absent.
};

struct GraphDef;

struct Attribute {
  /// Kinds that no supported operator takes are read as std::monostate.
  std::variant<std::monostate, int64_t, double, std::string, Shape, std::vector<double>,
               std::vector<std::string>, std::shared_ptr<const TensorDef>,
               std::shared_ptr<const GraphDef>>
      value;
  std::string reference;  ///< In a function: the caller's attribute that gives the value.
};
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  std::string name;
  /// The operator. Outside ONNX's own domain it reads DOMAIN.NAME, and then any :OVERLOAD.
  std::string kind;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string fx_node;  ///< The call that PyTorch's default exporter made it from, as text.
};

struct ValueDef {
  std::string name;
  bool is_tensor = true;
  int32_t type_code = 0;
  std::optional<std::vector<DeclaredExtent>> dims;
  bool is_optional = false;
  bool is_cut_off = false;  ///< An input that only the part after a cut reads.
};

struct GraphDef {
  std::vector<ValueDef> inputs;
  std::vector<ValueDef> outputs;
  std::vector<TensorDef> initializers;
  std::vector<NodeDef> nodes;
  std::map<std::string, std::vector<DeclaredExtent>> declared_shapes;
  // What PyTorch's default exporter records: the model's state, and the sources of folded tensors.
  std::string signature;
  std::map<std::string, std::string> folded_from;
};

struct FunctionDef {
  GraphDef body;
  Attributes defaults;
  int64_t opset = 0;
};

struct ModelFile {
  std::filesystem::path path;
  std::shared_ptr<const MappedFile> mapping;
  mutable std::set<std::filesystem::path> data_files;  ///< Noted as external tensors are met.
  GraphDef graph;
  std::map<std::string, FunctionDef> functions;  ///< By the `kind` of the nodes that call them.
  int64_t opset = 0;                             ///< Of ONNX's own domain; 0 if there is none.
  std::string producer;
};

struct GraphEdits;

/// `mapping` holds the model. Its external data lies beside `path`.
ModelFile read_model_file(const std::filesystem::path& path,
                          std::shared_ptr<const MappedFile> mapping);

/// Reads a file that holds one TensorProto, which may be inside an OptionalProto.
Tensor read_tensor_proto(const std::filesystem::path& path);

void write_model_file(const ModelFile& model, const GraphEdits& edits,
                      const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& replacements);

}  // namespace quiltsim
