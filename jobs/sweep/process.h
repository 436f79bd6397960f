#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

namespace quiltsim {

inline constexpr int kCouldNotStart = 127;

struct Exit {
  int status = 0;  ///< 128 plus the signal, if one ended the process.
  std::string output;
  std::string errors;
};

/// A file in memory. Unlike a pipe, it never blocks its writer.
class Capture {
 public:
  Capture();
  Capture(const Capture&) = delete;
  ~Capture();

  int descriptor() const { return descriptor_; }
  std::string text() const;

 private:
  int descriptor_;
};

/// A process that dies if this object does, or the thread that made it.
class Child {
 public:
  /// Does `work` in a copy of this process. Its text is the child's output.
  explicit Child(const std::function<std::string()>& work);
  /// Runs a program, without a shell.
  explicit Child(std::vector<std::string> words);
  ~Child();

  bool has_ended() const;
  Exit wait();

 private:
  /// True in the child.
  bool split();

  const Capture output_, errors_;
  int id_ = 0;
};

/// Waits until one has ended.
std::list<Child>::iterator first_to_end(std::list<Child>& children);

/// Runs a program and waits for it.
Exit run_process(std::vector<std::string> words);

}  // namespace quiltsim
