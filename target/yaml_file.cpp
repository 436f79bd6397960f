#include "target/yaml_file.h"

#include <yaml-cpp/eventhandler.h>

#include <cstring>
#include <fstream>

#include "target/error.h"

namespace quiltsim {
namespace {

struct ScalarCounter : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  int scalars = 0;

  void OnScalar(Mark, Text, YAML::anchor_t, Text) override { ++scalars; }
  void OnDocumentStart(Mark) override {}
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}
};

/// YAML::LoadAll would tell too, but it never returns on some malformed text.
bool has_second_document(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  ScalarCounter events;
  parser.HandleNextDocument(events);
  events.scalars = 0;
  parser.HandleNextDocument(events);
  return events.scalars > 0;
}

}  // namespace

YamlFile YamlFile::read(const std::filesystem::path& path, size_t most_mebibytes) {
  const size_t most_bytes = most_mebibytes << 20;
  std::ifstream stream(path, std::ios::binary);
  std::string text(most_bytes + 1, '\0');
  stream.read(text.data(), std::ssize(text));
  require(stream.is_open() && !stream.bad(), "cannot read {}: {}", path.string(),
          std::strerror(errno));
  text.resize(stream.gcount());
  require(text.size() <= most_bytes, "{} is above the limit of {} MiB", path.string(),
          most_mebibytes);
  return parse(path.string(), text);
}

YamlFile YamlFile::parse(const std::string& name, const std::string& text) {
  try {
    const YAML::Node root = YAML::Load(text);
    require(root.IsMap(), "{}: expected lines of the form 'key: value'", name);
    require(!has_second_document(text), "{}: expected one YAML document, but found more", name);
    return {name, root};
  } catch (const YAML::Exception& error) {
    const bool odd_spaces = text.find('\t') != text.npos || text.find("\u00a0") != text.npos;
    refuse("{}:{}: not valid YAML: {}{}", name, error.mark.line + 1, error.msg,
           odd_spaces ? "; use plain spaces, not tabs or no-break spaces" : "");
  }
}

std::string YamlFile::place_of(const YAML::Node& node) const {
  return fmt::format("{}:{}", name, node.Mark().line + 1);
}

}  // namespace quiltsim
