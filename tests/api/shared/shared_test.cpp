#include <dlfcn.h>
#include <gtest/gtest.h>

namespace {

// This program links no quiltsim of its own.
TEST(Library, WorksInsideASharedLibrary) {
  void* const plugin = dlopen(QUILTSIM_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(plugin, nullptr) << dlerror();
  const auto cycles_of = reinterpret_cast<int64_t (*)(const char*)>(dlsym(plugin, "cycles_of"));
  EXPECT_GT(cycles_of(QUILTSIM_SOURCE_DIR "/examples/spirals/model.onnx"), 0);
  EXPECT_EQ(cycles_of("absent.onnx"), -1);
}

}  // namespace
