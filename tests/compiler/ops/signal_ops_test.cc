#include <gtest/gtest.h>

#include <numbers>
#include <random>
#include <string>

#include "base/complex.h"
#include "tests/compiler/ops/op_harness.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

TEST(FourierOpsTest, EveryKindOfLengthMatchesTheDefinition) {
  std::mt19937 random(1);
  for (const int n : {1, 2, 3, 7, 12, 31, 37, 49, 60, 74, 77, 128, 257}) {
    const Tensor x = RandomTensor({DType::kC128, {n}}, random);
    Tensor expected = Tensor::Allocate(x.type()).value();
    for (int k = 0; k < n; ++k) {
      Complex sum = 0;
      for (int j = 0; j < n; ++j) {
        sum += ComplexAt(x, j) * std::polar(1.0, -2 * std::numbers::pi * (j * k % n) / n);
      }
      StoreComplex(expected, k, sum);
    }
    EXPECT_TRUE(Near(RunOp("FFT", {x})->at(0), expected, 1e-12));
    EXPECT_TRUE(Near(RunOp("IFFT", {expected})->at(0), x, 1e-12));
  }
}

TEST(FourierOpsTest, RealTransformsCropAndKeepHalf) {
  ExpectOp("FFT2D", "c64[2,2]", "c64[2,2] {16 20 -4 -4 -8 -8 0 0}");
  ExpectOp("RFFT", "f32[5]; i32[1] {4}", "c64[3] {10 0 -2 2 -2 0}");
  ExpectOp("IRFFT", "c64[3] {10 9 -2 2 -2 9}; i32[1] {4}", "f32[4] {1 2 3 4}");
  ExpectOp("RFFT", "f32[0,4]; i32[1] {4}", "c64[0,3]");
  ExpectRefusal("RFFT", "f32[3]; i32[1] {4}", "at least 4");
  ExpectRefusal("RFFT2D", "f32[3,3]; i32[2] {-1 3}", "non-negative");
  ExpectRefusal("RFFT", "f64[4]; i32[1] {4}", "precision");

  std::mt19937 random(1);
  const Tensor x = RandomTensor({DType::kF32, {2, 3, 4, 5}}, random);
  const Tensor lengths = MakeTensor(DType::kI32, {3}, {3, 4, 5});
  const Tensor spectrum = RunOp("RFFT3D", {x, lengths})->at(0);
  EXPECT_TRUE(Near(RunOp("IRFFT3D", {spectrum, lengths})->at(0), x, 1e-6));
}

TEST(AudioOpsTest, WavFilesRoundTripAndRefuseDamage) {
  const Tensor wav = RunOp("EncodeWav", ParseTensors("f32[2,1] {0.5 -2}; i32[] {8000}"))->at(0);
  std::string file(wav.StringAt(0));
  EXPECT_EQ(file, std::string("RIFF(\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1f\0\0\x80\x3e\0\0"
                              "\2\0\x10\0data\4\0\0\0\0\x40\0\x80",
                              48));
  file.insert(36, std::string("LIST\1\0\0\0x\0", 10));
  const std::vector<Tensor> decoded =
      RunOp("DecodeWav desired_channels=2 desired_samples=3", {Tensor::FromStrings({}, {file})})
          .value();
  EXPECT_TRUE(Near(decoded[0], MakeTensor(DType::kF32, {3, 2}, {0.5, 0.5, -1, -1, 0, 0})));
  EXPECT_EQ(decoded[1].IntAt(0), 8000);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_TRUE(absl::IsInvalidArgument(
        RunOp("DecodeWav", {Tensor::FromStrings({}, {file.substr(0, size)})}).status()));
  }
}

TEST(AudioOpsTest, Features) {
  ExpectOp("AudioSpectrogram window_size=4 stride=2 magnitude_squared=true",
           "f32[7,1] {9 2 3 2 1 6 0}", "f32[1,2,3] {25 9 1 25 5 9}");
  ExpectOp("AudioSpectrogram window_size=4 stride=2", "f32[3,2]", "f32[2,0,3]");
  ExpectOp("Mfcc filterbank_channel_count=4 dct_coefficient_count=3", "f32[1,1,17]; i32[] {8000}",
           "f32[1,1,3] {5.296002 -1.4304276 -0.053214487}");
  ExpectRefusal("Mfcc", "f32[1,1,17]; i32[] {4000}", "frequency limits");
  ExpectRefusal("AudioSpectrogram window_size=4 stride=0", "f32[7,1]", "stride");
}

}  // namespace
}  // namespace kiln
