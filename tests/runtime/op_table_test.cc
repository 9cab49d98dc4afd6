#include "runtime/op_table.h"

#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "runtime/registry.h"
#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

void FillSection(std::string& page, const std::string& name, const std::string& text) {
  const std::string opening = "<!-- generated: " + name + " -->\n";
  const size_t marker = page.find(opening), end = page.find("<!-- end -->", marker);
  ASSERT_NE(end, std::string::npos) << "the page lacks the section " << name;
  const size_t begin = marker + opening.size();
  page.replace(begin, end - begin, "\n" + text + "\n");
}

TEST(OpTable, ThePageMatchesTheRegistry) {
  const std::string path = TFLQ_SOURCE_DIR "/docs/operators.md";
  std::ostringstream stored;
  stored << std::ifstream(path).rdbuf();
  std::string page = stored.str();
  ASSERT_NO_FATAL_FAILURE(FillSection(page, "table", OperatorTable(AllOps())));
  ASSERT_NO_FATAL_FAILURE(FillSection(page, "missing", MissingOperators(AllOps())));
  if (std::getenv("TFLQ_UPDATE_DOCS")) {
    EXPECT_TRUE(std::ofstream(path) << page << std::flush);
  } else {
    EXPECT_TRUE(page == stored.str()) << path << " is stale; run this with TFLQ_UPDATE_DOCS=1";
  }
}

TEST(OpTable, ShowsFormsAndRulesThatDependOnThem) {
  const OpDef ops[] = {{.code = OpCode::kPad,
                        .litert = kFloat | kInt8 | kInt16,
                        .scale_rule_for =
                            [](DType type, Runtime) {
                              return type == DType::kInt8 ? ScaleRule::kFree : ScaleRule::kSame;
                            }},
                       {.custom_name = "Mine"}};
  EXPECT_TRUE(Contains(OperatorTable(ops),
                       "| Mine (custom) | float | - | - |\n"
                       "| PAD | float, int8, int16 | - | free; same in LiteRT's int16 |\n"));
  EXPECT_TRUE(Contains(MissingOperators(ops), "PADV2,"));
  EXPECT_FALSE(Contains(MissingOperators(ops), " PAD,"));
}

TEST(OpTable, EachOperatorIsRegisteredOnceWithAKernel) {
  std::set<std::pair<OpCode, std::string>> seen;
  for (const OpDef& op : AllOps()) {
    EXPECT_TRUE(seen.emplace(op.code, op.custom_name).second) << OpCodeName(op.code);
    EXPECT_TRUE(op.prepare) << OpCodeName(op.code);
  }
}

}  // namespace
}  // namespace tflq::testing
