#pragma once

#include <fmt/format.h>

#include "jobs/file_guard.h"
#include "jobs/job.h"
#include "jobs/settings/setting.h"
#include "jobs/settings/values.h"
#include "target/quantity.h"

// The common kinds of row in the table of settings. `field` gives the part of a job that one sets.

namespace quiltsim::kinds {

using Text = const std::string&;

template <typename Field>
Setting flag(Text name, Text help, Field field) {
  return {name, ValueType::Flag,
          "",   "",
          help, [field](Job& job, Text word) { field(job) = word == "on"; }};
}

template <typename Field>
Setting on_off(Text name, Text fallback, Text help, Field field) {
  return {name,
          ValueType::Switch,
          "on|off",
          fallback,
          help,
          [field](Job& job, Text word) { field(job) = parse_choice(word, {"on", "off"}) == 0; }};
}

template <typename Field>
Setting integer(Text name, int64_t least, int64_t most, Text fallback, Text help, Field field) {
  return {name, ValueType::Integer,
          "N",  fallback,
          help, [=](Job& job, Text text) { field(job) = parse_integer(text, least, most); }};
}

template <typename Field>
Setting number(Text name, Text fallback, Text help, Field field) {
  return {
      name, ValueType::Number,
      "X",  fallback,
      help, [field](Job& job, Text text) { field(job) = parse_quantity(text, Dimension::Count); }};
}

/// Each of `words` stands for the value in the same place.
template <typename Value, typename Field>
Setting choice(Text name, const std::vector<std::string>& words, const std::vector<Value>& values,
               Text fallback, Text help, Field field) {
  return {name,
          ValueType::Choice,
          fmt::format("{}", fmt::join(words, "|")),
          fallback,
          help,
          [=](Job& job, Text word) { field(job) = values.at(parse_choice(word, words)); }};
}

template <typename Field>
Setting type_choice(Text name, const std::vector<DType>& types, Text fallback, Text help,
                    Field field) {
  std::vector<std::string> words;
  for (const DType type : types) words.emplace_back(name_of(type));
  return choice(name, words, types, fallback, help, field);
}

template <typename Field>
Setting list(Text name, Text placeholder, Text help, Field field) {
  return {name,        ValueType::Text,
          placeholder, "",
          help,        [field](Job& job, Text text) { field(job).push_back(text); },
          Arity::List};
}

template <typename Field>
Setting read_path(Text name, Text placeholder, Text help, Field field) {
  return {name,        ValueType::ReadPath,
          placeholder, "",
          help,        [field](Job& job, Text path) { field(job) = path; }};
}

template <typename Field>
Setting folder(Text name, Text help, Field field) {
  return {name,  ValueType::WrittenPath,
          "DIR", "",
          help,  [field](Job& job, Text path) { field(job) = path; }};
}

/// A file to write, or `-` for standard output.
template <typename Field>
Setting output(Text name, Text placeholder, Text help, Field field) {
  return {name,
          ValueType::WrittenPath,
          placeholder,
          "",
          help,
          [field](Job& job, std::string_view path) {
            field(job) = path == "-" ? kStandardOutput : path;
          }};
}

inline Setting with_letter(char letter, Setting setting) {
  setting.letter = letter;
  return setting;
}

inline Setting outside_studies(Setting setting) {
  setting.in_studies = false;
  return setting;
}

}  // namespace quiltsim::kinds
