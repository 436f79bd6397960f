#pragma once

#include "jobs/input_files.h"

namespace quiltsim {

/// The input that takes a training program's labels, or nothing.
std::string labels_name(const Program& program);

/// Reads the labels for the input `name`, if there is one and it has no value yet. With `classes`
/// above 0, each must be a class or kIgnoredLabel.
void add_labels(NamedTensors& given, const std::string& name, int64_t classes,
                const Labels& labels);

/// Feeds the streams of Supply::LabelShare, from the labels in `streams`.
void add_label_shares(const Program& program, StreamTensors& streams);

}  // namespace quiltsim
