#include <gmock/gmock.h>

#include <map>
#include <random>

#include "compiler/lower/merge_order.h"

namespace quiltsim {
namespace {

using Kind = MergeItem::Kind;
using Order = std::vector<std::vector<size_t>>;

/// Buffers count from 0, and remote tensors from 100.
MergeItem load(int64_t buffer, int64_t remote, Port port = Port::Remote) {
  return {.kind = Kind::Load, .port = port, .reads = {remote}, .writes = {buffer}, .bytes = 10};
}
MergeItem store(int64_t buffer, int64_t remote, Port port = Port::Remote) {
  return {.kind = Kind::Store, .port = port, .reads = {buffer}, .writes = {remote}, .bytes = 10};
}
MergeItem work(std::vector<int64_t> reads, std::vector<int64_t> writes) {
  return {.reads = std::move(reads), .writes = std::move(writes)};
}
MergeItem init(int64_t buffer) { return {.kind = Kind::Initialisation, .writes = {buffer}}; }

template <typename Value>
MergeItem with(MergeItem item, Value MergeItem::* member, std::type_identity_t<Value> value) {
  item.*member = value;
  return item;
}
MergeItem movable(MergeItem item) { return with(std::move(item), &MergeItem::movable, true); }
MergeItem frugal(MergeItem item) { return with(std::move(item), &MergeItem::saves_memory, true); }

Order merged(const std::vector<MergeItem>& items, Bytes budget = 100) {
  return merge_order(items, budget);
}

TEST(Merge, HostAndRemoteTransfersShareAStep) {
  EXPECT_EQ(
      merged({load(0, 100, Port::Host), load(1, 101), store(2, 102), store(3, 103, Port::Host)}),
      (Order{{0, 1, 2, 3}}));
}

TEST(Merge, AMergedStepMergesAgain) {
  const MergeItem both = with(load(0, 100), &MergeItem::writes, {0, 1});
  EXPECT_EQ(merged({both, load(2, 102), store(1, 103)}), (Order{{0, 1}, {2}}));
}

TEST(Merge, AnyOtherOpEndsARun) {
  EXPECT_EQ(merged({load(0, 100), work({5}, {6}), load(1, 101)}), (Order{{0}, {1}, {2}}));
}

TEST(Merge, ALoadsInitialisationMovesAheadOfTheRun) {
  EXPECT_EQ(merged({init(0), load(0, 100), init(1), load(1, 101)}), (Order{{0}, {2}, {1, 3}}));
  EXPECT_EQ(merged({load(0, 100), init(1), store(1, 101)}), (Order{{0}, {1}, {2}}));
}

TEST(Merge, DataDependenceEndsARun) {
  EXPECT_EQ(merged({load(0, 100), store(0, 101)}), (Order{{0}, {1}}));
  EXPECT_EQ(merged({store(0, 100), load(1, 100)}), (Order{{0}, {1}}));
}

TEST(Merge, CrossedStoresMakeTwoSteps) {
  EXPECT_EQ(merged({load(0, 100), load(1, 101), store(0, 101), store(1, 100)}),
            (Order{{0, 1}, {2, 3}}));
}

TEST(Merge, AChangeOfContextEndsARun) {
  EXPECT_EQ(merged({store(0, 100), with(load(1, 101), &MergeItem::context, 1)}), (Order{{0}, {1}}));
}

TEST(Merge, TheMemorySavingUpdateKeepsLoadsAndStoresApart) {
  const std::vector items = {store(0, 100), store(1, 101), load(2, 102), load(3, 103)};
  EXPECT_EQ(merged(items), (Order{{0, 1, 2, 3}}));
  EXPECT_EQ(merged({frugal(items[0]), frugal(items[1]), frugal(items[2]), frugal(items[3])}),
            (Order{{0, 1}, {2, 3}}));
}

TEST(Merge, ConstraintsInsideARunAreDropped) {
  EXPECT_EQ(merged({load(0, 100), with(load(1, 101), &MergeItem::after, {0})}), (Order{{0, 1}}));
}

TEST(Merge, ARunThatCouldNotBeScheduledStaysApart) {
  EXPECT_EQ(merged({load(0, 100), with(init(1), &MergeItem::after, {0}), movable(load(1, 101))}),
            (Order{{0}, {1}, {2}}));
}

TEST(Merge, ConstraintsToOtherOpsHoldForTheMergedStep) {
  const MergeItem waiting = with(work({}, {5}), &MergeItem::after, {0});
  EXPECT_EQ(merged({movable(store(0, 100)), waiting, movable(store(5, 101))}),
            (Order{{0}, {1}, {2}}));
  EXPECT_EQ(
      merged({load(0, 100), work({}, {5}), with(movable(load(1, 101)), &MergeItem::after, {1})}),
      (Order{{0}, {1}, {2}}));
}

TEST(Merge, OnlyTheChosenTransfersMerge) {
  EXPECT_EQ(merged({load(0, 100), load(1, 101), with(load(2, 102), &MergeItem::kind, Kind::Other)}),
            (Order{{0, 1}, {2}}));
}

TEST(Merge, LinksShareStepsOnlyWithLinks) {
  EXPECT_EQ(merged({load(0, 100), load(1, 101, Port::Link), store(2, 102, Port::Link)}),
            (Order{{0}, {1, 2}}));
}

TEST(Merge, LoadsRiseAndStoresSinkWithinTheBudget) {
  const std::vector items = {movable(load(0, 100)), work({0}, {1}),         movable(load(2, 101)),
                             work({1, 2}, {3}),     movable(store(3, 102)), work({1}, {4}),
                             movable(store(4, 103))};
  EXPECT_EQ(merged(items, 10), (Order{{0, 2}, {1}, {3}, {5}, {4, 6}}));
  EXPECT_EQ(merged(items, 9).size(), items.size());
}

std::vector<MergeItem> random_items(std::mt19937& random) {
  const auto pick = [&](int count) { return static_cast<int>(random() % count); };
  std::vector<MergeItem> items;
  for (int context = 0; items.size() < 30; context += pick(12) == 0 ? 1 : 0) {
    const int buffer = pick(10);
    const auto port = static_cast<Port>(pick(3));
    const MergeItem kinds[] = {load(buffer, 100 + pick(6), port),
                               store(buffer, 100 + pick(6), port),
                               work({pick(10), pick(10)}, {buffer}), init(buffer)};
    MergeItem item = kinds[pick(4)];
    item.context = context;
    item.movable = pick(4) > 0;
    item.saves_memory = pick(8) == 0;
    if (!items.empty() && pick(4) == 0) item.after = {random() % items.size()};
    items.push_back(item);
  }
  return items;
}

/// The value that each item computes, and then each resource's. A group's transfers run in reverse,
/// since nothing orders them.
std::pair<std::vector<size_t>, std::map<int64_t, size_t>> values_of(
    const std::vector<MergeItem>& items, const Order& order) {
  std::vector<size_t> results(items.size());
  std::map<int64_t, size_t> memory;
  for (const auto& group : order) {
    for (auto k = group.rbegin(); k != group.rend(); ++k) {
      results[*k] = *k + 1;
      for (const int64_t read : items[*k].reads) results[*k] = results[*k] * 1000003 + memory[read];
      for (const int64_t write : items[*k].writes) memory[write] = results[*k];
    }
  }
  return {results, memory};
}

TEST(Merge, RandomSchedulesKeepTheirValuesAndConstraints) {
  std::mt19937 random(1);
  size_t saved = 0;
  for (int trial = 0; trial < 500; ++trial) {
    const std::vector<MergeItem> items = random_items(random);
    Order plain;
    for (size_t k = 0; k < items.size(); ++k) plain.push_back({k});
    const Order order = merged(items, trial % 40);
    ASSERT_EQ(values_of(items, order), values_of(items, plain)) << trial;
    std::vector<size_t> steps(items.size());
    for (size_t step = 0; step < order.size(); ++step) {
      for (const size_t k : order[step]) steps[k] = step;
    }
    for (size_t k = 1; k < items.size(); ++k) {
      for (const size_t earlier : items[k].after) ASSERT_LE(steps[earlier], steps[k]) << trial;
      ASSERT_TRUE(items[k].context == items[k - 1].context || steps[k - 1] < steps[k]) << trial;
    }
    saved += items.size() - order.size();
  }
  EXPECT_GT(saved, 1000);
}

}  // namespace
}  // namespace quiltsim
