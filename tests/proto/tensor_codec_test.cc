#include "proto/tensor_codec.h"

#include <random>

#include "google/protobuf/text_format.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using absl::StatusCode;

proto::TensorProto Proto(const std::string& text) {
  proto::TensorProto message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

proto::TensorProto Vector(const std::string& dtype, int64_t size, const std::string& fields) {
  return Proto(
      absl::StrFormat("dtype: %s tensor_shape { dim { size: %d } } %s", dtype, size, fields));
}

absl::StatusOr<Tensor> Decode(proto::TensorProto message) {
  return TensorDecoder().Decode(std::move(message));
}

std::string Elements(proto::TensorProto message) {
  const absl::StatusOr<Tensor> tensor = Decode(std::move(message));
  return tensor.ok() ? PrintElements(*tensor, 10) : tensor.status().ToString();
}

TEST(TensorCodecTest, EveryDTypeRoundTrips) {
  std::mt19937 random(1);
  for (int number = 0; number < 64; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!IsSupported(dtype) || dtype == DType::kString) continue;
    for (const Dims& dims : {Dims{}, Dims{3, 5}, Dims{2, 0}}) {
      const Tensor tensor = RandomTensor({dtype, dims}, random);
      proto::TensorProto message;
      EncodeTensor(tensor, message);
      ASSERT_OK_AND_ASSIGN(const Tensor decoded, Decode(message));
      EXPECT_TRUE(Identical(decoded, tensor)) << Print(tensor.type());
    }
  }
}

TEST(TensorCodecTest, AComplexListAlternatesPartsAndRepeatsItsLastValue) {
  const float parts[] = {1, 2, 3, -4};
  const auto listing = [&](size_t bytes) {
    proto::TensorProto message = Vector("DT_COMPLEX64", 3, "");
    proto::TensorProto::GetReflection()->MutableUnknownFields(&message)->AddLengthDelimited(
        9, std::string(reinterpret_cast<const char*>(parts), bytes));
    return message;
  };
  EXPECT_EQ(Elements(listing(16)), "1+2j, 3-4j, 3-4j");
  EXPECT_THAT(Decode(listing(12)), StatusIs(StatusCode::kInvalidArgument, "cut short"));
}

TEST(TensorCodecTest, StringContentIsLengthsAndThenText) {
  proto::TensorProto message;
  EncodeTensor(Tensor::FromStrings({2}, {"ab", "c"}), message);
  EXPECT_EQ(message.tensor_content(), "\2\1abc");

  const Tensor strings = Tensor::FromStrings({3}, {"", std::string(300, '\0'), "\xff"});
  EncodeTensor(strings, message = {});
  EXPECT_EQ(TensorContentBytes(strings), message.tensor_content().size());
  ASSERT_OK_AND_ASSIGN(const Tensor decoded, Decode(message));
  EXPECT_TRUE(Identical(decoded, strings));
}

TEST(TensorCodecTest, ListsRepeatTheirLastValueOrAreCut) {
  EXPECT_EQ(Elements(Vector("DT_FLOAT", 4, "float_val: [1, 2]")), "1, 2, 2, 2");
  EXPECT_EQ(Elements(Vector("DT_INT64", 2, "")), "0, 0");
  EXPECT_EQ(Elements(Vector("DT_DOUBLE", 1, "double_val: [0.5, 9]")), "0.5");
  EXPECT_EQ(Elements(Vector("DT_STRING", 3, "string_val: ['a', 'b']")), R"("a", "b", "b")");
  EXPECT_EQ(Elements(Vector("DT_STRING", 1, "")), R"("")");
  EXPECT_EQ(Elements(Vector("DT_STRING", 1, "string_val: ['a', 'b']")), R"("a")");
}

TEST(TensorCodecTest, EachDTypeReadsItsOwnList) {
  EXPECT_EQ(Elements(Vector("DT_INT8", 1, "int_val: -3")), "-3");
  EXPECT_EQ(Elements(Vector("DT_UINT16", 1, "int_val: 65535")), "65535");
  EXPECT_EQ(Elements(Vector("DT_UINT32", 1, "uint32_val: 4294967295")), "4294967295");
  EXPECT_EQ(Elements(Vector("DT_UINT64", 1, "uint64_val: 18446744073709551615")),
            "18446744073709551615");
  EXPECT_EQ(Elements(Vector("DT_HALF", 1, "half_val: 48640")), "-1.5");
  EXPECT_EQ(Elements(Vector("DT_BFLOAT16", 1, "half_val: 49088")), "-1.5");
  EXPECT_EQ(Elements(Vector("DT_BOOL", 2, "bool_val: [false, true]")), "false, true");
}

TEST(TensorCodecTest, ContentWinsAndIsNotCopied) {
  proto::TensorProto message = Vector("DT_UINT8", 100, "int_val: 1");
  message.set_tensor_content(std::string(100, '\7'));
  const void* content = message.tensor_content().data();
  ASSERT_OK_AND_ASSIGN(const Tensor tensor, Decode(std::move(message)));
  EXPECT_EQ(tensor.IntAt(99), 7);
  EXPECT_EQ(tensor.data(), content);
}

TEST(TensorCodecTest, TrueBecomesOne) {
  ASSERT_OK_AND_ASSIGN(const Tensor flags,
                       Decode(Vector("DT_BOOL", 2, R"(tensor_content: "\2\1")")));
  EXPECT_EQ(flags.raw(), "\1\1");
}

TEST(TensorCodecTest, RefusesMalformedTensors) {
  const auto invalid = [](const char* text) {
    return StatusIs(StatusCode::kInvalidArgument, text);
  };
  EXPECT_THAT(Decode({}), invalid("no dtype"));
  EXPECT_THAT(Decode(Proto("dtype: 99")), invalid("not a dtype"));
  EXPECT_THAT(Decode(Vector("DT_FLOAT", -1, "")), invalid("negative"));
  EXPECT_THAT(Decode(Proto("dtype: DT_FLOAT tensor_shape { unknown_rank: true }")),
              invalid("rank"));
  EXPECT_THAT(Decode(Vector("DT_FLOAT", 2, "tensor_content: 'abc'")), invalid("expected 8 bytes"));
  for (const char* content : {R"(\2\1ab)", R"(\1\1abc)", R"(\200\200)"}) {
    EXPECT_THAT(Decode(Vector("DT_STRING", 2, absl::StrFormat("tensor_content: '%s'", content))),
                invalid("do not add up"));
  }
  EXPECT_THAT(Decode(Vector("DT_STRING", int64_t{1} << 40, "tensor_content: 'a'")),
              invalid("at least"));
  EXPECT_THAT(Decode(Vector("DT_COMPLEX64", 1, "")),
              StatusIs(StatusCode::kUnimplemented, "complex64"));
}

TEST(TensorCodecTest, LimitsWhatRepetitionCanAskFor) {
  const auto exhausted = StatusIs(StatusCode::kResourceExhausted, "limit");
  EXPECT_THAT(Decode(Vector("DT_FLOAT", int64_t{1} << 40, "float_val: 1")), exhausted);
  const std::string long_value = "string_val: '" + std::string(10'000, 'x') + "'";
  EXPECT_THAT(Decode(Vector("DT_STRING", 1'000'000, long_value)), exhausted);

  TensorDecoder decoder;
  EXPECT_THAT(decoder.Decode(Vector("DT_UINT8", 1, "")), IsOk());
  EXPECT_THAT(decoder.Decode(Vector("DT_UINT8", TensorDecoder::kMaxRepeatedBytes, "")), exhausted);
}

TEST(TensorAssemblerTest, JoinsPiecesCutAnywhere) {
  for (const Tensor& tensor :
       {MakeTensor(DType::kF64, {3}, {1, 2, 3}), Tensor::FromStrings({2}, {"graph", "kiln"})}) {
    proto::TensorProto header;
    EncodeType(tensor.type(), header);
    std::string scratch;
    const absl::string_view content = TensorContent(tensor, scratch);
    ASSERT_OK_AND_ASSIGN(auto assembler, TensorAssembler::Start(header, content.size()));
    ASSERT_THAT(assembler.Append(content.substr(0, 5)), IsOk());
    EXPECT_FALSE(assembler.complete());
    EXPECT_THAT(assembler.Append(content), StatusIs(StatusCode::kInvalidArgument, "more bytes"));
    ASSERT_THAT(assembler.Append(content.substr(5)), IsOk());
    ASSERT_OK_AND_ASSIGN(const Tensor joined, std::move(assembler).Finish());
    EXPECT_TRUE(Identical(joined, tensor));
  }
}

TEST(TensorAssemblerTest, ChecksTheSizeBeforeAllocating) {
  EXPECT_THAT(TensorAssembler::Start(Vector("DT_FLOAT", 2, ""), 9),
              StatusIs(StatusCode::kInvalidArgument));
  EXPECT_THAT(TensorAssembler::Start(Vector("DT_STRING", 2, ""), ~uint64_t{0}),
              StatusIs(StatusCode::kResourceExhausted));
}

}  // namespace
}  // namespace kiln
