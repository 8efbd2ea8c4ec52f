#include "compiler/import/stablehlo/stablehlo.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "server/engine/program.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr auto kUnimplemented = absl::StatusCode::kUnimplemented;

// The elements of each result, or the error.
absl::StatusOr<std::string> RunText(const std::string& text) {
  KILN_ASSIGN_OR_RETURN(const ModelFile model, ImportStableHlo(text));
  ProgramSpec spec;
  for (const auto& [key, output] : model.signatures.at("serving_default").outputs)
    spec.fetches.push_back(output.name);
  KILN_ASSIGN_OR_RETURN(const auto engine, Engine::Create({.threads = 1, .interpret = true}));
  KILN_ASSIGN_OR_RETURN(const auto program, Program::Create(*engine, model.graph, spec));
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> results, program->Fetch({}));
  std::string printed;
  for (const Tensor& result : results)
    absl::StrAppend(&printed, printed.empty() ? "" : "; ", PrintElements(result, 20));
  return printed;
}

// `body` starts on line 2, and defines %y. A T stands for `tensor`.
std::string Main(const std::string& body, const std::string& type, const std::string& after = "") {
  return absl::StrReplaceAll(
      absl::StrCat("func.func @main() {\n", body, "\n return %y : ", type, "\n}\n", after),
      {{"T<", "tensor<"}});
}

std::string Constant(const std::string& literal, const std::string& type,
                     const std::string& after = "") {
  return Main(absl::StrCat("%y = stablehlo.constant ", literal, " : T<", type, ">"),
              absl::StrCat("T<", type, ">"), after);
}

std::string Outcome(const std::string& text) {
  const absl::StatusOr<std::string> printed = RunText(text);
  return printed.ok() ? *printed : printed.status().ToString();
}

TEST(StableHloTest, ReadsEverySpellingOfAConstant) {
  EXPECT_EQ(Outcome(Constant("dense<-2.5e+00>", "3xf32")), "-2.5, -2.5, -2.5");
  EXPECT_EQ(Outcome(Constant("dense<[[1, -2], [0x10, 255]]>", "2x2xi8")), "1, -2, 16, -1");
  EXPECT_EQ(Outcome(Constant("dense<18446744073709551615>", "ui64")), "18446744073709551615");
  EXPECT_EQ(Outcome(Constant("dense<[0xFC00, 0x3C00, 0.5]>", "3xf16")), "-inf, 1, 0.5");
  EXPECT_EQ(Outcome(Constant("dense<[true, false]>", "2xi1")), "true, false");
  EXPECT_EQ(Outcome(Constant("dense<[(1.0, -2.0)]>", "1xcomplex<f32>")), "1-2j");
  EXPECT_EQ(Outcome(Constant(R"(dense<"0x0100FFFF">)", "2xi16")), "1, -1");
  EXPECT_EQ(Outcome(Constant(R"(dense<"0x803F">)", "2xbf16")), "1, 1");
  EXPECT_EQ(Outcome(Constant(R"(dense<"0x05">)", "3xi1")), "true, false, true");
  EXPECT_EQ(Outcome(Constant(R"(dense<"0x000101">)", "3xi1")), "false, true, true");
  EXPECT_EQ(Outcome(Constant("sparse<[[0, 1], [1, 0]], [5, 7]>", "2x2xi8")), "0, 5, 7, 0");
  EXPECT_EQ(Outcome(Constant("dense<>", "0x3xf32")), "");
  EXPECT_EQ(Outcome(Constant("dense_resource<w>", "2xi8",
                             R"({-# dialect_resources: {builtin: {w: "0x040000000709"}} #-})")),
            "7, 9");
}

TEST(StableHloTest, TakesTextAsEditorsSaveIt) {
  const std::string text =
      "// A comment with a \" and a {\n" + Constant("dense<[1, // one\n 2]>", "2xi32");
  EXPECT_EQ(Outcome("\xef\xbb\xbf" + absl::StrReplaceAll(text, {{"\n", "\r\n"}, {" ", "\t"}})),
            "1, 2");
}

TEST(StableHloTest, RegionsCaptureValuesAndCarryTuples) {
  EXPECT_EQ(Outcome(Main(R"(
    %one = stablehlo.constant dense<1> : T<i32>
    %step = stablehlo.iota dim = 0 : T<3xi32>
    %start = stablehlo.tuple %one, %step : tuple<T<i32>, T<3xi32>>
    %end = stablehlo.while(%t = %start) : tuple<T<i32>, T<3xi32>> cond {
      %n = stablehlo.get_tuple_element %t[0] : (tuple<T<i32>, T<3xi32>>) -> T<i32>
      %four = stablehlo.constant dense<4> : T<i32>
      %more = stablehlo.compare LT, %n, %four : (T<i32>, T<i32>) -> T<i1>
      stablehlo.return %more : T<i1>
    } do {
      %n = stablehlo.get_tuple_element %t[0] : (tuple<T<i32>, T<3xi32>>) -> T<i32>
      %x = "mhlo.get_tuple_element"(%t) {index = 1 : i32} : (tuple<T<i32>, T<3xi32>>) -> T<3xi32>
      %next = stablehlo.add %n, %one : T<i32>
      %sum = stablehlo.add %x, %step : T<3xi32>
      %u = stablehlo.tuple %next, %sum : tuple<T<i32>, T<3xi32>>
      stablehlo.return %u : tuple<T<i32>, T<3xi32>>
    }
    %true = stablehlo.constant dense<true> : T<i1>
    %y = "stablehlo.if"(%true) ({
      stablehlo.return %end : tuple<T<i32>, T<3xi32>>
    }, {
      stablehlo.return %start : tuple<T<i32>, T<3xi32>>
    }) : (T<i1>) -> tuple<T<i32>, T<3xi32>>)",
                         "tuple<T<i32>, T<3xi32>>")),
            "4; 0, 4, 8");
}

TEST(StableHloTest, AppliesRegionsOfScalars) {
  const std::string x =
      "%x = stablehlo.constant dense<[3, -9, 4, 1, -4]> : T<5xi32>\n%zero = stablehlo.constant "
      "dense<0> : T<i32>\n";
  EXPECT_EQ(Outcome(Main(x + R"(%y = "stablehlo.sort"(%x) ({
      ^bb0(%a: T<i32>, %b: T<i32>):
        %p = stablehlo.abs %a : T<i32>
        %q = stablehlo.abs %b : T<i32>
        %r = stablehlo.compare GT, %p, %q, SIGNED : (T<i32>, T<i32>) -> T<i1>
        stablehlo.return %r : T<i1>
      }) : (T<5xi32>) -> T<5xi32>)",
                         "T<5xi32>")),
            "-9, 4, -4, 3, 1");
  EXPECT_EQ(Outcome(Main(x + "%y = stablehlo.reduce(%x init: %zero) applies stablehlo.minimum "
                             "across dimensions = [0] : (T<5xi32>, T<i32>) -> T<i32>",
                         "T<i32>")),
            "-9");
  EXPECT_EQ(Outcome(Main(x + R"(%y = "stablehlo.reduce_window"(%x, %zero) ({
      ^bb0(%a: T<i32>, %b: T<i32>):
        %r = stablehlo.add %a, %b : T<i32>
        stablehlo.return %r : T<i32>
      }) {window_dimensions = dense<2> : T<1xi64>, window_strides = array<i64: 2>,
          padding = dense<[[0, 1]]> : T<1x2xi64>} : (T<5xi32>, T<i32>) -> T<3xi32>)",
                         "T<3xi32>")),
            "-6, 5, -4");
  EXPECT_EQ(Outcome(Main(x + R"(%i = stablehlo.constant dense<[[4], [7], [4]]> : T<3x1xi32>
      %u = "stablehlo.gather"(%x, %i) <{slice_sizes = array<i64: 1>, dimension_numbers = #stablehlo.gather<
        collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}> : (T<5xi32>, T<3x1xi32>) -> T<3xi32>
      %y = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<
        inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
      ^bb0(%a: T<i32>, %b: T<i32>):
        %r = stablehlo.add %a, %b : T<i32>
        stablehlo.return %r : T<i32>
      }) : (T<5xi32>, T<3x1xi32>, T<3xi32>) -> T<5xi32>)",
                         "T<5xi32>")),
            "3, -9, 4, 1, -12");
}

TEST(StableHloTest, MultipliesBytesExactly) {
  const std::string x = "%x = stablehlo.constant dense<[[[127], [-128], [127]]]> : T<1x3x1xi8>\n";
  EXPECT_EQ(
      Outcome(Main(x + "%y = stablehlo.dot_general %x, %x, batching_dims = [0] x [2], "
                       "contracting_dims = [1] x [1] : (T<1x3x1xi8>, T<1x3x1xi8>) -> T<1x1x1xi32>",
                   "T<1x1x1xi32>")),
      "48642");
  EXPECT_EQ(Outcome(Main(
                x + "%y = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[i, 0, o]->[f, b, "
                    "0], window = {pad = [[0, 1]]} : (T<1x3x1xi8>, T<1x3x1xi8>) -> T<1x1x2xi32>",
                "T<1x1x2xi32>")),
            "48642, -32512");
}

TEST(StableHloTest, ErrorsGiveLineAndColumn) {
  EXPECT_THAT(RunText(Main("  %y = stablehlo.abs %z : T<f32>", "T<f32>")),
              StatusIs(kInvalid, "line 2, column 22: the value \"z\" is not defined"));
  EXPECT_THAT(RunText(Constant("dense<[1, 2]>", "3xi32")),
              StatusIs(kInvalid, "line 2, column 36: expected the elements of i32[3]"));
  EXPECT_THAT(RunText(Constant("dense<256>", "i8")),
              StatusIs(kInvalid, "line 2, column 31: expected a value of int8"));
  EXPECT_THAT(RunText(Constant(R"(dense<"0x010203">)", "2xi16")),
              StatusIs(kInvalid, "expected 4 bytes"));
  EXPECT_THAT(RunText(Constant("dense_resource<__elided__>", "2xf32")),
              StatusIs(kInvalid, "without eliding"));
  EXPECT_THAT(RunText(Constant("dense<1>", "i4")),
              StatusIs(kUnimplemented, "line 2, column 43: the element type \"i4\""));
  const std::string x = "%x = stablehlo.iota dim = 0 : T<2xf32>\n";
  EXPECT_THAT(RunText(Main(x + "%y = stablehlo.abs %x : (T<3xf32>) -> T<3xf32>", "T<3xf32>")),
              StatusIs(kInvalid, "operand 0 is f32[2], not f32[3]"));
  EXPECT_THAT(RunText(Main(x + "%y = stablehlo.reshape %x : (T<2xf32>) -> T<3xf32>", "T<3xf32>")),
              StatusIs(kInvalid, "line 3, column 1"));
  EXPECT_THAT(RunText(Main(x + "%y = stablehlo.cholesky %x : T<2xf32>", "T<2xf32>")),
              StatusIs(kUnimplemented, "stablehlo.cholesky"));
  EXPECT_THAT(RunText(Main("%y = call @main() : () -> T<f32>", "T<f32>")),
              StatusIs(kInvalid, "calls itself"));
  EXPECT_THAT(RunText("ML\xefR"), StatusIs(kUnimplemented, "bytecode"));
}

TEST(StableHloTest, RefusesTextThatIsCutShortOrTooDeep) {
  const std::string text = Constant(R"(dense<"0x0100FFFF">)", "2xi16");
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    EXPECT_THAT(RunText(text.substr(0, size)), StatusIs(kInvalid)) << size;
  }
  std::string deep;
  for (int i = 0; i < 100'000; ++i) deep += "module {";
  EXPECT_THAT(RunText(deep).status().message(), testing::HasSubstr("--max-nesting"));
}

}  // namespace
}  // namespace kiln
