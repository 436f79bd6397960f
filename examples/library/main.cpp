// Classifies two points with the spirals network, on ever more tiles.
#include <quiltsim/quiltsim.h>

#include <iostream>

int main(int argc, char** argv) {
  using namespace quiltsim::api;
  if (argc != 2) {
    std::cerr << "usage: count_tiles spirals/model.onnx\n";
    return 2;
  }
  try {
    for (const std::string tiles : {"2", "8", "32"}) {
      Program program(argv[1], {"--dim", "batch=2", "--set", "tiles=" + tiles});
      const Result result = program.simulate({{"points", {{2, 2}, {0.5, -1, 1.5, 0.25}}}});
      std::cout << tiles << " tiles: " << result.cycles << " cycles, scores";
      for (const double score : result.outputs.at("fc3").values) std::cout << ' ' << score;
      std::cout << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
