#include <random>

#include "jobs/results/energy.h"
#include "jobs/sweep/pareto.h"
#include "jobs/sweep/points.h"
#include "support/scratch.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;
using Words = std::vector<std::string>;

class StudyFile : public testing::Test {
 protected:
  std::vector<Point> points(const std::string& text, const std::string& start = "models: [m]\n") {
    scratch_.write("m", "");
    study_ = read_study(scratch_.write("study.yaml", start + text));
    return points_of(study_);
  }

  static std::vector<Point> points_of(const Study& study) {
    PointMaker maker(study);
    std::vector<Point> points;
    for (const Design& design : listed_designs(study))
      points.push_back(maker.point(study.models[0], design));
    return points;
  }

  Words column(const std::string& text, const std::string& key) {
    Words values;
    for (const Point& point : points(text)) values.push_back(point.value_of(key));
    return values;
  }

  Scratch scratch_;
  Study study_;
};

TEST_F(StudyFile, PointsAreCrossedWithTheGridAndTheLastKeyChangesFastest) {
  const std::string text =
      "points: [{tiles: 4}, {machine: mk1}]\nvary: {tile: {sram_bytes: [1 KiB, 2048]}}";
  EXPECT_THAT(column(text, "tiles"), ElementsAre("4", "4", "1216", "1216"));
  EXPECT_THAT(column(text, "tile.sram_bytes"), ElementsAre("1024", "2048", "1024", "2048"));
}

TEST_F(StudyFile, RangesKeepTheirLastValue) {
  EXPECT_THAT(column("vary: {tiles: {from: 10, to: 1000, factor: 10}}", "tiles"),
              ElementsAre("10", "100", "1000"));
  EXPECT_THAT(column("vary: {host.latency_seconds: {from: 0.1 us, to: 0.3 us, step: 100 ns}}",
                     "host.latency_seconds"),
              ElementsAre("1e-07", "2e-07", "3e-07"));
}

TEST_F(StudyFile, AnyOptionOfTheCommandsBecomesAnArgumentAndTheNarrowestSettingWins) {
  const auto all = points(
      "command: train\r\ninplace: false\r\ncheck-memory: yes\r\nfreeze: [a, b]\r\nlr: 1\r\n"
      "set: {tiles: 8}\r\nmodels:\r\n- {path: m, lr: 2, dims: {batch: 4}, labels: m}\r\n"
      "vary: {dims.batch: [16]}\r\n",
      "\xEF\xBB\xBF");
  EXPECT_THAT(all.at(0).arguments(),
              ElementsAre("train", scratch_.path("m"), "--check-memory", "--dim=batch=16",
                          "--freeze=a", "--freeze=b", "--inplace=off",
                          "--labels=" + scratch_.path("m"), "--lr=2", "--set=tiles=8"));
}

TEST_F(StudyFile, ASampleFollowsItsSeedAndGrowsWithoutLosingPoints) {
  const auto sample = [&](int count, int seed) {
    return column(fmt::format("vary: {{tiles: {{from: 1, to: 200, step: 1}}}}\n"
                              "sample: {{count: {}, seed: {}}}",
                              count, seed),
                  "tiles");
  };
  EXPECT_EQ(sample(5, 1).size(), 5);
  EXPECT_NE(sample(5, 1), sample(5, 2));
  EXPECT_THAT(sample(9, 1), IsSupersetOf(sample(5, 1)));
  EXPECT_EQ(sample(999, 1).size(), 200);
}

TEST_F(StudyFile, TheBundledStudyFillsItsArea) {
  const Study study = read_study(QUILTSIM_SOURCE_DIR "/configs/studies/tiles_or_sram.yaml");
  for (const Point& point : points_of(study)) {
    Machine machine = *point.machine;
    EXPECT_TRUE(area_mm2(machine).total() <= 824 || machine.tile.sram_bytes == 64 * 1024);
    if (machine.tiles == 1472 && machine.exchange.bytes_per_cycle == 4) {
      EXPECT_EQ(machine.tile.sram_bytes, 624 * 1024);
    }
    machine.tile.sram_bytes += 4096;
    EXPECT_GT(area_mm2(machine).total(), 824);
  }
  const Study other = read_study(QUILTSIM_SOURCE_DIR "/configs/studies/mesh_or_all_to_all.yaml");
  EXPECT_EQ(points_of(other).size(), 24);
}

TEST_F(StudyFile, ASearchKnowsTheOrderOfNumbersOnly) {
  points("vary: {tile.sram_bytes: [1 MiB, 2 KiB, 4096], precision: [fp16, fp32]}");
  const SearchSpace space = search_space(study_);
  EXPECT_THAT(space.at(0).positions, ElementsAre(1, 0, 0.5));
  EXPECT_THAT(space.at(1).positions, ElementsAre());
}

TEST_F(StudyFile, MistakesNameTheirLineAndCause) {
  const std::pair<std::string, std::string> mistakes[] = {
      {"vary:\n  tils: [1]", "study.yaml:3: unknown key 'tils'; the nearest is 'tiles'"},
      {"vari: {tiles: [1]}", "the nearest is 'vary'"},
      {"vary: {tiles: [4, 0]}", "tiles: 0 is outside"},
      {"vary: {precision: [fp17]}", "not one of fp32, fp16"},
      {"vary: {tiles: []}", "no choices"},
      {"vary: {tiles: [[1]]}", "a single value"},
      {"vary: {tiles: {from: 1, to: 9}}", "'step' is missing"},
      {"vary: {tiles: {from: 1, to: 9, factor: 1}}", "must rise"},
      {"vary: {tiles: {from: 1, to: 1e9, step: 1}}", "10000 values"},
      {"vary: {tiles: {from: 1, to: 400, step: 1}, sync.cycles: {from: 1, to: 400, step: 1}}",
       "add 'sample'"},
      {"vary: {tile.workers: [1], tile: {workers: [2]}}", "varied twice"},
      {"vary: &a {tile: *a}", "not one of from, to, step"},
      {"tiles: [1, 2]", "belongs under 'vary'"},
      {"command:\ntiles: 1", "study.yaml:2: 'command' has no value"},
      {"tiles: 1\ntiles: 2", "twice"},
      {"recompute: all", "'command: train'"},
      {"json: out.json", "unknown key"},
      {"machine: mk3", "neither a file"},
      {"inputs: nowhere", "there is no"},
      {"limits: {area: 1}", "area_mm2"},
      {"vary: {tiles: [1]}\nfill: tiles", "needs 'limits"},
      {"limits: {power_watts: 1}\nscreen: {margin: 0}", "cannot tell"},
      {"objective: speed", "not one of seconds, energy_joules, energy_delay"},
      {"objective: energy_delay\nscreen: {margin: 0}", "does not estimate energy"},
      {"search: {budget: 4}", "needs an 'objective'"},
      {"objective: seconds\nsearch: {seed: 4}", "'budget' is missing"},
      {"objective: seconds\nsearch: {budget: 2001}", "2000"},
      {"objective: seconds\nsearch: {budget: 999, batch: 1}", "raise 'batch'"},
      {"objective: seconds\nsearch: {budget: 4}\nsample: {count: 4}", "neither 'sample'"},
      {"sensitivity: {keys: [tile]}", "the nearest is 'tiles'"},
      {"sensitivity: {keys: [exchange.topology]}", "with a number"},
      {"sensitivity: {step: 0}", "a share from"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { points(mistake.first); }, RefusesWith(mistake.second)) << mistake.first;
  }
  EXPECT_THAT([&] { points("tiles: 4", ""); }, RefusesWith("'models'"));
  EXPECT_THAT([&] { points("models: [gone]", ""); }, RefusesWith("there is no file"));
  EXPECT_THAT([&] { points("models: [m, m]", ""); }, RefusesWith("its own 'name'"));
  EXPECT_THAT([&] { points("models: [{path: m, weight: 2}]", ""); }, RefusesWith("an 'objective'"));
  EXPECT_THAT([&] { points("models: [{path: m, weight: 0}]", ""); }, RefusesWith("a weight is"));
}

TEST(Pareto, AgreesWithComparingAllPairs) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<Costs> items(random() % 30);
    std::vector<Estimate> estimates;
    for (Costs& item : items) {
      for (double& cost : item) cost = 1 + random() % 5;
      estimates.push_back({item[2], item[0]});
    }
    const std::vector<bool> front = pareto_front(items);
    const std::vector<bool> chosen = promising(estimates, 0.5);
    for (size_t k = 0; k < items.size(); ++k) {
      const Costs& own = items[k];
      EXPECT_EQ(front[k], std::ranges::none_of(items, [&](const Costs& other) {
                  return other != own && std::ranges::equal(other, own, std::less_equal());
                }));
      EXPECT_EQ(chosen[k], std::ranges::none_of(items, [&](const Costs& other) {
                  return other[2] <= own[2] && 1.5 * other[0] < own[0];
                }));
    }
  }
}

}  // namespace
}  // namespace quiltsim
