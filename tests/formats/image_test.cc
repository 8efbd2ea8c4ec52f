#include "formats/image.h"

// clang-format off: jpeglib.h needs FILE.
#include <cstdio>
#include <jpeglib.h>
#include <png.h>
// clang-format on

#include <cstdlib>
#include <string>
#include <vector>

#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using testing::HasSubstr;

// Red, and then a translucent grey.
std::string TwoPixelPng() {
  constexpr uint8_t kPixels[] = {255, 0, 0, 255, 9, 9, 9, 100};
  png_image image{.version = PNG_IMAGE_VERSION, .width = 2, .height = 1, .format = PNG_FORMAT_RGBA};
  std::string bytes(1000, 0);
  size_t size = bytes.size();
  EXPECT_TRUE(png_image_write_to_memory(&image, bytes.data(), &size, 0, kPixels, 0, nullptr));
  return bytes.substr(0, size);
}

// 8 rows of 16 pixels, all of grey 200.
std::string GreyJpeg() {
  jpeg_error_mgr errors;
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  uint8_t* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &buffer, &size);
  jpeg.image_height = 8;
  jpeg.image_width = 16;
  jpeg.input_components = 1;
  jpeg.in_color_space = JCS_GRAYSCALE;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  std::vector<uint8_t> pixels(16, 200);
  for (JSAMPROW row = pixels.data(); jpeg.next_scanline < 8;) jpeg_write_scanlines(&jpeg, &row, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(reinterpret_cast<char*>(buffer), size);
  std::free(buffer);
  return bytes;
}

Tensor Grey(const Dims& dims) {
  return MakeTensor(DType::kU8, dims, std::vector<double>(NumElements(dims), 200));
}

TEST(ImageTest, ConvertsThePngsChannelsAndDepth) {
  const std::string png = TwoPixelPng();
  EXPECT_TRUE(Near(DecodeImage(png, 0).value(),
                   MakeTensor(DType::kU8, {1, 2, 4}, {255, 0, 0, 255, 9, 9, 9, 100})));
  EXPECT_TRUE(Near(DecodePng(png, 3, DType::kU16).value(),
                   MakeTensor(DType::kU16, {1, 2, 3}, {65535, 0, 0, 2313, 2313, 2313})));
  EXPECT_EQ(DecodeImage(png, 1).value().dims(), (Dims{1, 2, 1}));
  EXPECT_FALSE(DecodeImage(png, 2).ok());
}

TEST(ImageTest, ConvertsAndShrinksAJpeg) {
  const std::string jpeg = GreyJpeg();
  EXPECT_TRUE(Near(DecodeImage(jpeg, 0).value(), Grey({8, 16, 1})));
  EXPECT_TRUE(Near(DecodeJpeg(jpeg, 3, {.ratio = 4}).value(), Grey({2, 4, 3})));
  EXPECT_FALSE(DecodeImage(jpeg, 4).ok());
}

TEST(ImageTest, RefusesEveryTruncation) {
  const std::string jpeg = GreyJpeg();
  for (const std::string& file : {TwoPixelPng(), jpeg}) {
    for (size_t size = 0; size < file.size(); ++size) {
      EXPECT_TRUE(absl::IsInvalidArgument(DecodeImage(file.substr(0, size), 0).status())) << size;
    }
  }
  EXPECT_THAT(DecodeJpeg(jpeg.substr(0, jpeg.size() - 2), 0, {.allow_truncated = true}).status(),
              IsOk());
}

TEST(ImageTest, RefusesAHugeSizeFromTheHeader) {
  std::string jpeg = GreyJpeg();
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\xf0\xf0\xf0");
  EXPECT_THAT(std::string(DecodeImage(jpeg, 0).status().message()), HasSubstr("61680 by 61680"));
}

}  // namespace
}  // namespace kiln
