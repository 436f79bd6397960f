#include <gmock/gmock.h>

#include "tools/command_line.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;

const std::string kHeader = "cycle,kind,network,x,y,peer_x,peer_y,peer_x2,peer_y2,bytes\n";
const std::string kRows =
    "0,read,0,1,1,0,11,,,4096\n10,write,1,9,11,2,2,,,16384\n0,multicast,0,3,3,1,1,6,2,2048\n";

class Traffic : public CommandLineTest {
 protected:
  int time(const std::string& text, Arguments more = {}) {
    more.insert(more.begin(), {"traffic", scratch_.write("t.csv", text), "--machine=wormhole",
                               "--json", path("json")});
    return call(more);
  }
};

TEST_F(Traffic, EndsWhenTheLastIssuerKnowsAndWritesEachFile) {
  ASSERT_EQ(time(kHeader + kRows, {"--report", path("page"), "--trace", path("trace")}), 0)
      << error_;
  const std::vector<int64_t> ends = json()["ends"];
  ASSERT_EQ(ends.size(), 3);
  EXPECT_EQ(json()["cycles"]["simulated"], std::ranges::max(ends));
  // 16 KiB take 527 cycles to leave, and the way there and back is 22 hops of 9.
  EXPECT_NEAR(ends[1], 10 + 527 + 198 + 92, 4);
  EXPECT_GT(json()["floor"]["channels"][0]["share"], 0);
  EXPECT_EQ(json()["floor"]["channels"][1]["share"], 0);
  EXPECT_THAT(scratch_.read("page"), HasSubstr("Floor plan"));
  EXPECT_THAT(nlohmann::json::parse(scratch_.read("trace")).dump(), HasSubstr("read 0,11"));
  ASSERT_EQ(time(kHeader + kRows, {"--fidelity=cycle"}), 0);
  EXPECT_NEAR(json()["cycles"]["simulated"], ends[1], 10);
}

TEST_F(Traffic, AFileFromASpreadsheetGivesTheSameTimes) {
  ASSERT_EQ(time(kHeader + kRows), 0);
  const nlohmann::json clean = json()["ends"];
  ASSERT_EQ(
      time("\xEF\xBB\xBFsep=;\r\nBytes;Cycle;Kind;Network;X;Y;Peer_x;Peer_y;Peer_x2;Peer_y2\r\n"
           "4.096;0,0;Read;0;1;1;0;11\r\n\r\n16.384; 10 ;\"WRITE\";1;9;11;2;2;;\r\n"
           "2.048;0;multicast;0;3;3;6;2;1;1\r\n;;;;;;;;;\r\n"),
      0)
      << error_;
  EXPECT_EQ(json()["ends"], clean);
}

TEST_F(Traffic, ABadRowGetsItsLineAndCause) {
  for (const auto& [row, cause] : {std::pair{"0,peek,0,1,1,2,2,,,64", "'peek'"},
                                   {"0,read,2,1,1,2,2,,,64", "the machine's last is 1"},
                                   {"0,read,0,5,1,2,2,,,64", "no tile can lie at 5,1"},
                                   {"0,read,0,1,1,0,2,,,64", "neither a tile nor a port"},
                                   {"-1,read,0,1,1,2,2,,,64", "cycle is '-1'"},
                                   {"#DIV/0!,read,0,1,1,2,2,,,64", "cycle is '#DIV/0!'"},
                                   {"0,read,0,1,1,2,2,,,0", "bytes is 0"},
                                   {"0,read,0,1,1,2,2,,,6.5", "not a whole number"},
                                   {"0,write,0,1,1,2,2,3,3,64", "only a multicast"},
                                   {"0,multicast,0,1,1,2,2,,,64", "peer_x2 is empty"}}) {
    EXPECT_EQ(time(kHeader + kRows + row), 2);
    EXPECT_THAT(error_, testing::AllOf(HasSubstr("t.csv:5: "), HasSubstr(cause)));
  }
  EXPECT_EQ(time("a,b\n1,2\n"), 2);
  EXPECT_THAT(error_, HasSubstr("no header"));
}

}  // namespace
}  // namespace quiltsim
