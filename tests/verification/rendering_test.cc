#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "verification/escape.h"
#include "verification/inspection.h"
#include "verification/report.h"
#include "verification/wording.h"

namespace tflq::testing {
namespace {

constexpr char kHostile[] = "</script><b>\x1b[2J\"&\xff{{data}}";

TEST(Escape, TerminalSpellsOutWhatIsNotText) {
  EXPECT_EQ(EscapeForTerminal("conv/\u00e9\u5c42\U0001F600"), "conv/\u00e9\u5c42\U0001F600");
  EXPECT_EQ(EscapeForTerminal(std::string("\x1b[2J\n\0\x7f", 7)), "\\x1b[2J\\x0a\\x00\\x7f");
  EXPECT_EQ(EscapeForTerminal("\xc2\x9b\xe2\x80\xae"), "\\u009b\\u202e");
  // Overlong, a surrogate, past the last code point, cut off.
  EXPECT_EQ(EscapeForTerminal("\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82"),
            "\\xc0\\xaf\\xed\\xa0\\x80\\xf4\\x90\\x80\\x80\\xe2\\x82");
  EXPECT_EQ(EscapeForTerminal(EscapeForTerminal(kHostile)), EscapeForTerminal(kHostile));
}

TEST(Escape, Xml) {
  EXPECT_EQ(EscapeForXml("<a b='\"'>&\x01\xef\xbf\xbf"),
            "&lt;a b=&#39;&quot;&#39;&gt;&amp;\\x01\\uffff");
}

TEST(Escape, CsvStartsNoFormula) {
  EXPECT_EQ(EscapeForCsv("model/re-lu"), "model/re-lu");
  EXPECT_EQ(EscapeForCsv("=1+1"), "'=1+1");
  EXPECT_EQ(EscapeForCsv(" @x"), " '@x");
  EXPECT_EQ(EscapeForCsv("a;-2"), "\"a;'-2\"");
  EXPECT_EQ(EscapeForCsv("\t+a,\"b\"\r\n"), "\"\\x09+a,\"\"b\"\"\\x0d\\x0a\"");
}

TEST(Wording, NeverRoundsAFaultAway) {
  EXPECT_EQ(Percentage(99.99), ">99.9%");
  EXPECT_EQ(Percentage(0.001), "<0.1%");
  EXPECT_EQ(Percentage(100), "100%");
}

TEST(Wording, ShortensNamesBetweenCharacters) {
  std::string name = "x";
  for (int i = 0; i < 100; ++i) name += "\u5c42";
  EXPECT_LT(Quoted(name).size(), 80);
  EXPECT_EQ(EscapeForTerminal(Quoted(name)), Quoted(name));
}

Report ReportNaming(const std::string& name) {
  Report report{.reference = {name, 4096}, .candidate = {name, 1024}};
  report.census.operators = {{0, "CONV_2D", "a", Precision::kInt8}, {0, name, name}};
  report.conversion = {.operators = {{0, name, name, Precision::kFloat, "it has no int8 kernel"}}};
  ErrorSums error;
  error.Add(10, 11);
  report.comparison = {20, {{"", name, {-1, 1}}}, {{"", name, false, error, Share{19, 20}}}};
  report.layers = {20,
                   {{.tensor = 7,
                     .tensor_name = name,
                     .name = name,
                     .type = "ADD",
                     .elements = 1,
                     .params = {0.5f, -3},
                     .accumulated = error,
                     .isolated = error}}};
  report.data = {name};
  Must(ApplyGates({.min_sqnr_db = 30, .max_float_ops = 1}, report));
  return report;
}

TEST(Summary, HasEveryFigure) {
  EXPECT_EQ(RenderSummary(ReportNaming("n")),
            R"(FAILED {option:min_sqnr}: output 'n' has 20.0 dB, 10.0 dB under the limit of 30 dB
n -> n
  size       4.0 KiB -> 1.0 KiB (4.00x smaller)
  operators  1 int8, 1 float
             in float: n 'n': it has no int8 kernel
  data       n
  fed        'n': -1 to 1
  verified   on 20 samples
  output     'n': SQNR 20.0 dB, cosine 1.0000, largest error 1, worst sample 99.0 dB, top-1 agreement 95.0%
  worst      20.0 dB alone, 20.0 dB accumulated: ADD 'n'
  passed     {option:max_float_ops}: the model has 1 float operator, within the limit of 1
FAILED {option:min_sqnr}: output 'n' has 20.0 dB, 10.0 dB under the limit of 30 dB
)");
}

TEST(Summary, StaysShortWithManyFloatOperators) {
  Report report{.conversion = ConversionRecord()};
  for (int i = 0; i < 1000; ++i) {
    report.conversion->operators.push_back(
        {0, i % 2 ? "SIN" : "COS", Cat("t", i), Precision::kFloat, i < 900 ? "same" : Cat(i)});
  }
  const std::string summary = RenderSummary(report);
  EXPECT_LT(std::ranges::count(summary, '\n'), 20);
  EXPECT_TRUE(Contains(summary, "450 COS, 450 SIN, from 't0' on: same"));
  EXPECT_TRUE(Contains(summary, "and 89 more"));
  EXPECT_TRUE(Contains(summary, "there was no data"));
}

TEST(Summary, SaysWhenLayersHaveNothingInCommon) {
  ErrorSums unrelated;
  unrelated.Add(1, 0);
  Report report{.layers = LayerAnalysis{1, std::vector(3, Layer{.isolated = unrelated})}};
  EXPECT_TRUE(Contains(RenderProblems(report), "may not come from the same weights"));
  report.layers->layers.resize(1);
  EXPECT_EQ(RenderProblems(report), "");
}

TEST(Renderers, KeepNamesPlain) {
  const Report report = ReportNaming(kHostile);
  const std::string html = RenderHtml(report);
  for (const std::string& text :
       {RenderSummary(report), RenderJson(report), RenderJUnit(report), html,
        RenderDebuggerCsv(*report.layers), RenderExplorerJson(*report.layers)}) {
    EXPECT_EQ(text.find_first_of("\x1b\xff"), std::string::npos) << text;
    EXPECT_TRUE(Contains(text, "[2J"));
  }
  EXPECT_FALSE(Contains(html, "<b>"));
  EXPECT_FALSE(Contains(RenderJUnit(report), "<b>"));
}

TEST(Renderers, JUnitCountsFailures) {
  EXPECT_TRUE(Contains(RenderJUnit(ReportNaming("n")), "tests=\"2\" failures=\"1\""));
  EXPECT_TRUE(Contains(RenderJUnit({}), "<skipped"));
}

TEST(Renderers, DebuggerCsvHasARowForEachQuantizedLayer) {
  EXPECT_TRUE(Contains(RenderDebuggerCsv(*ReportNaming("n").layers),
                       "zero_point,tensor_name\nADD,7,1,0,1,1,1,0.5,-3,n\n"));
}

Model OneOfEachPrecision() {
  ModelBuilder b;
  const QuantParams quant = QuantParams::Of({0.25f, 0});
  const Shape row = {1, 2};
  const int32_t x = b.Input("x", row);
  const int32_t narrow = b.Constant<int8_t>(DType::kInt8, {2, 2}, {1, 2, 3, 4}, quant);
  const int32_t half = b.Constant<uint16_t>(DType::kFloat16, {2, 2}, {0, 0, 0, 0});
  b.Op(OpCode::kFullyConnected, {x, narrow, kNoTensor}, row);
  for (const int32_t stored : {narrow, half}) {
    b.Op(OpCode::kFullyConnected, {x, b.Op(OpCode::kDequantize, {stored}, {2, 2})}, row);
  }
  b.Op(OpCode::kShape, {x}, {2}, {}, DType::kInt32);
  b.AddNode(OpCode::kCustom, {x}, {b.Computed(row)}).custom_name = "Mystery";
  for (const DType type : {DType::kInt16, DType::kInt8}) {
    const int32_t quantized = b.Op(OpCode::kQuantize, {x}, row, {}, type, quant);
    b.Output(b.Op(OpCode::kRelu, {quantized}, row, {}, type, quant), std::string(TypeName(type)));
  }
  return b.Build();
}

TEST(Census, TellsThePrecisionsApart) {
  const Census census = TakeCensus(OneOfEachPrecision());
  for (const Precision precision : kAllPrecisions) {
    EXPECT_EQ(census.Count(precision), 1) << PrecisionName(precision);
  }
  EXPECT_EQ(census.FloatOperators(), 4);
  EXPECT_EQ(census.conversions, 4);
}

TEST(Inspection, NamesEndsAndMissingOperators) {
  const std::string text = RenderInspection(OneOfEachPrecision(), {"m.tflite", 100});
  EXPECT_TRUE(Contains(text, "'int8': int8 [1, 2], scale 0.25, zero point 0"));
  EXPECT_TRUE(Contains(text, "no kernel for Mystery,"));
  EXPECT_TRUE(Contains(RenderInspectionJson(OneOfEachPrecision(), {}),
                       "\"unsupported_operators\": [\n    \"Mystery\"\n  ]"));
}

}  // namespace
}  // namespace tflq::testing
