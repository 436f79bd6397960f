#include <benchmark/benchmark.h>

#include "compiler/alias/analysis.h"

namespace quiltsim::alias {
namespace {

/// Builds a chain of views, finds all aliases of its root, and maps its end back to the root.
void chained_views(benchmark::State& state) {
  constexpr int64_t kSide = 4096;
  for (auto _ : state) {
    Analysis analysis;
    const AliasId root = analysis.storage({kSide, kSide});
    AliasId x = root;
    while (std::ssize(analysis) <= state.range(0)) {
      x = analysis.transpose(analysis.reshape(x, {kSide / 4, kSide * 4}), {1, 0});
      x = analysis.slice(analysis.reverse(x, 0), {0, kSide / 4 - 1}, {kSide * 4, kSide / 4},
                         {1, -1});
    }
    benchmark::DoNotOptimize(analysis.aliases(root));
    benchmark::DoNotOptimize(analysis.aliased_region(x, whole(analysis.shape(x)), root));
  }
}
BENCHMARK(chained_views)->Arg(1'000)->Arg(10'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace quiltsim::alias
