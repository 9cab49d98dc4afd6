#include "runtime/session.h"

#include "runtime/arena_planner.h"
#include "runtime/repacking.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

using Floats = std::vector<float>;

class Runner {
 public:
  explicit Runner(const Model& model, const RuntimeOptions& options = {})
      : entry_(Entries(model)[0]), session_(Must(Program::Create(model, options))) {}

  absl::StatusOr<Floats> operator()(const Shape& shape, const Floats& values) {
    const Array input = FloatArray(shape, values);
    TFLQ_RETURN_IF_ERROR(session_.Run(entry_, {&input, 1}));
    return Values<float>(ToArray(session_.Output(entry_, 0)));
  }
  Session& session() { return session_; }

 private:
  Entry entry_;
  Session session_;
};

// Doubles its input until that reaches 100.
Model Doubling() {
  ModelBuilder b;
  const int32_t condition = b.NewSubgraph();
  b.Output(b.Op(OpCode::kLess, {b.Input("c", {1}), b.Floats({1}, {100})}, {1}, {}, DType::kBool));
  const int32_t body = b.NewSubgraph();
  const int32_t state = b.Input("s", {1});
  b.Output(b.Op(OpCode::kAdd, {state, state}, {1}));
  b.SwitchTo(0);
  b.Output(b.Op(OpCode::kWhile, {b.Input("x", {1})}, {1},
                Attributes("WhileOptions")
                    .Set("cond_subgraph_index", int64_t{condition})
                    .Set("body_subgraph_index", int64_t{body})));
  return b.Build();
}

// Gives the sum of its inputs so far, and 10.
Model RunningSum(bool initialized) {
  ModelBuilder b;
  const auto handle = [&] {
    return b.Op(OpCode::kVarHandle, {}, {},
                Attributes("VarHandleOptions").Set("shared_name", std::string("sum")),
                DType::kResource);
  };
  const int32_t start = b.NewSubgraph();
  b.AddNode(OpCode::kAssignVariable, {handle(), b.Floats({1}, {10})}, {});
  b.SwitchTo(0);
  if (initialized) {
    b.AddNode(OpCode::kCallOnce, {}, {},
              Attributes("CallOnceOptions").Set("init_subgraph_index", int64_t{start}));
  }
  const int32_t variable = handle();
  const int32_t sum =
      b.Op(OpCode::kAdd, {b.Op(OpCode::kReadVariable, {variable}, {1}), b.Input("x", {1})}, {1});
  b.AddNode(OpCode::kAssignVariable, {variable, sum}, {});
  b.Output(sum);
  return b.Build();
}

TEST(Session, FollowsTheShapesThatTheSignatureAllows) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 2});
  b.tensor(x).shape_signature = {-1, 2};
  b.Output(
      b.Op(OpCode::kMul, {b.Op(OpCode::kAdd, {x, x}, {1, 2}), b.Floats({2}, {1, 10})}, {1, 2}));
  Runner run(b.Build());
  EXPECT_EQ(Must(run({1, 2}, {1, 2})), (Floats{2, 40}));
  EXPECT_EQ(Must(run({3, 2}, {1, 2, 3, 4, 5, 6})), (Floats{2, 40, 6, 80, 10, 120}));
  EXPECT_EQ(Must(run({1, 2}, {3, 4})), (Floats{6, 80}));
  EXPECT_TRUE(FailsWith(run({1, 3}, {1, 2, 3}), "input 'x'"));
}

TEST(Session, CarriesStateUntilItIsReset) {
  Runner run(RunningSum(true));
  EXPECT_TRUE(run.session().program().stateful());
  EXPECT_EQ(Must(run({1}, {1})), Floats{11});
  EXPECT_EQ(Must(run({1}, {2})), Floats{13});
  run.session().ResetState();
  EXPECT_EQ(Must(run({1}, {2})), Floats{12});
}

TEST(Session, RefusesToReadAVariableThatWasNeverSet) {
  EXPECT_TRUE(FailsWith(Runner(RunningSum(false))({1}, {1}), "before anything was assigned"));
}

TEST(Session, LoopsAsOftenAsTheDataAsks) {
  Runner run(Doubling());
  EXPECT_EQ(Must(run({1}, {3})), Floats{192});
  EXPECT_EQ(Must(run({1}, {500})), Floats{500});
}

TEST(Session, StopsAnEndlessLoopAndStaysUsable) {
  Runner run(Doubling(), {.limits = {.loop_iterations = 20}});
  EXPECT_TRUE(FailsWith(run({1}, {0}), "loop-iterations"));
  EXPECT_EQ(Must(run({1}, {3})), Floats{192});
}

TEST(Session, BoundsATensorThatGrowsWithItsInput) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 1});
  b.tensor(x).shape_signature = {-1, 1};
  b.Output(b.Op(OpCode::kAdd, {x, b.Random({64})}, {1, 64}));
  Runner run(b.Build(), {.limits = {.tensor_bytes = 4096}});
  EXPECT_EQ(Must(run({2, 1}, Floats(2))).size(), 128);
  EXPECT_TRUE(FailsWith(run({100, 1}, Floats(100)), "tensor-bytes"));
}

TEST(Session, TensorsThatOutgrowTheArenaShareTheirMemory) {
  // y = x * 2^20 + x, through 21 tensors of which three are needed at once.
  ModelBuilder b;
  const int32_t x = b.Input("x", {1});
  b.tensor(x).shape_signature = {-1};
  const int32_t skip = b.Op(OpCode::kAbs, {x}, {1});
  int32_t t = skip;
  for (int i = 0; i < 20; ++i) t = b.Op(OpCode::kAdd, {t, t}, {1});
  b.Output(b.Op(OpCode::kAdd, {t, skip}, {1}));
  Runner run(b.Build());
  for (const int32_t size : {1000, 1, 100'000, 10, 100'000})
    EXPECT_EQ(Must(run({size}, Floats(size, 1))), Floats(size, (1 << 20) + 1));
  if (kSharesMemory) {
    EXPECT_LT(run.session().HeldBytes(), 5 * 100'000 * sizeof(float));
  }
}

TEST(Session, LayersBeyondTheKeptBytesRepackTheirWeightsAndGiveTheSameValues) {
  ModelBuilder b;
  b.Output(b.Dense(b.Dense(b.Dense(b.Input("x", {64, 8}), 16), 32), 4));
  b.Output(b.Dense(b.Input("one row", {1, 8}), 4));
  const Model model = b.Build();
  const auto program = Must(Program::Create(model, {}));
  EXPECT_TRUE(ChooseRepackedNodes(*program, 1 << 20).empty());
  const RepackedNodes repacked = ChooseRepackedNodes(*program, 1000);
  EXPECT_EQ(repacked, RepackedNodes({{true, false, true, false}}));

  Session session(program, repacked);
  const Entry entry = Entries(model)[0];
  for (const Sample& sample : RandomSamples(model, 2)) {
    Must(session.Run(entry, sample));
    EXPECT_EQ(ToArray(session.Output(entry, 0)).bytes, Must(RunModel(model, sample))[0].bytes);
  }
}

TEST(ArenaPlanner, ReusesMemoryButNeverThatOfALiveTensor) {
  constexpr int64_t kSize = 1024;
  ModelBuilder b;
  const int32_t skip = b.Op(OpCode::kTanh, {b.Input("x", {256})}, {256});
  std::vector<int32_t> chain = {skip};
  for (int i = 0; i < 8; ++i) chain.push_back(b.Op(OpCode::kTanh, {chain.back()}, {256}));
  chain.push_back(b.Op(OpCode::kAdd, {chain.back(), skip}, {256}));
  b.Output(chain.back());
  EXPECT_EQ(LastUses(b.graph())[skip], 9);
  EXPECT_EQ(LastUses(b.graph())[chain.back()], 10);
  const ArenaPlan plan = PlanArena(b.graph(), std::vector(b.graph().tensors.size(), kSize));
  for (size_t i = 1; i < chain.size(); ++i) {
    for (const int32_t live : {skip, chain[i - 1]})
      EXPECT_GE(std::abs(plan.offsets[chain[i]] - plan.offsets[live]), kSize);
  }
  EXPECT_LT(plan.bytes, 4 * kSize);
}

}  // namespace
}  // namespace tflq::testing
