#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace quiltsim {

enum class Evidence : std::uint8_t {
  Primary,     ///< From the saved output of a run on hardware.
  SecondHand,  ///< From another's account of a paper.
  HandTuned,   ///< Primary, but of the vendor's own program, so it tests our compiler too.
};

/// A published timing of a real chip, beside the simulator's.
struct SiliconFigure {
  std::string what;
  std::string machine;
  std::string unit;
  double measured = 0;
  double simulated = 0;
  Evidence evidence = Evidence::Primary;
  std::string source;
  std::string sets;  ///< The machine key that was set from it. It cannot then test that key.

  double error() const { return simulated / measured - 1; }
  bool meets_aim() const;
};

/// Runs the microbenchmarks, and ResNet-50 if its model is given.
std::vector<SiliconFigure> compare_with_silicon(const std::filesystem::path& resnet50);

/// The part of that for Wormhole and Blackhole.
std::vector<SiliconFigure> compare_with_tenstorrent();

/// A Markdown table, and its sources.
std::string describe(const std::vector<SiliconFigure>& figures);

}  // namespace quiltsim
