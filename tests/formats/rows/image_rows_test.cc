#include <png.h>

#include "formats/rows/example_wire.h"
#include "tests/formats/rows/binary_files.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using enum DType;
using testing::HasSubstr;

// One row of grey pixels.
std::string Png(const std::vector<uint8_t>& pixels) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<uint32_t>(pixels.size()),
                  .height = 1,
                  .format = PNG_FORMAT_GRAY};
  std::string bytes(1000, 0);
  size_t size = bytes.size();
  EXPECT_TRUE(png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr));
  return bytes.substr(0, size);
}

using ImageRowsTest = BinaryFilesTest;

TEST_F(ImageRowsTest, ReadsNestedFoldersInOrderWithoutTheirLitter) {
  Write("in/b/10.png", Png({3}));
  Write("in/b/9.PNG", Png({2}));
  Write("in/a\xe9.jpg", Png({1}));
  for (const char* name : {"Thumbs.db", ".DS_Store", "b/._9.PNG", "__MACOSX/b/._9.PNG"}) {
    Write(std::string("in/") + name, "litter");
  }
  options_.fields = {{"x", kU8, {Dims{1, 1, 1}}}};
  for (const char* pattern : {"in", "in/*"}) {
    EXPECT_EQ(Show(pattern), R"(u8[3,1,1,1] 1, 2, 3 | path=in/a\xe9.jpg; in/b/9.PNG; in/b/10.png)");
  }
  ExpectResumes("in", 2);
}

TEST_F(ImageRowsTest, AnImageThatDoesNotFitIsABadRow) {
  Write("in/1.png", Png({0, 255}).substr(0, 40));
  Write("in/2.png", Png({0, 255}));
  Write("in/3.png", Png({255}));
  options_.fields = {{"x", kF32, {Dims{-1, -1, 1}}}};
  EXPECT_THAT(Show("in"), HasSubstr("range=0:255 to --image"));
  options_.image = {{"range", "-1:1"}};
  EXPECT_THAT(
      Show("in"),
      testing::AllOf(HasSubstr("f32[1,1,2,1] -1, 1 | path=in/2.png | row 1: in/1.png: cannot"),
                     HasSubstr("row 3: in/3.png: the image is [1,1,1], and the first is")));
  options_.image["size"] = "1x4";
  EXPECT_THAT(Show("in"), HasSubstr("f32[2,1,4,1] -1, -0.5, 0.5, 1, 1, 1, 1, 1 |"));
  options_.fields[0].shape.dims = Dims{2, 2, 1};
  EXPECT_THAT(Show("in"), HasSubstr("takes rows of [2,2,1], and --image makes [1,4,1]"));
  options_.image.erase("size");
  options_.fields.push_back({"y", kF32});
  EXPECT_THAT(Show("in"), HasSubstr("images feed one input, and the model needs 2"));
}

TEST_F(ImageRowsTest, AStringGetsTheBytes) {
  Write("in/1.png", Png({1}));
  options_.fields = {{"x", kString, {Dims{}}}};
  EXPECT_EQ(ReadAll("in").value().fields[0].StringAt(0), Png({1}));
  options_.fields[0].is_example = true;
  options_.fields[0].features = {{"photo", kString, {Dims{}}}};
  ASSERT_OK_AND_ASSIGN(const Rows rows, ReadAll("in"));
  std::vector<ExampleEntry> entries;
  ASSERT_TRUE(SplitExample(rows.fields[0].StringAt(0), entries));
  EXPECT_EQ(entries.at(0).name, "photo");
  EXPECT_EQ(FeatureParser().Parse(entries[0].feature)->StringAt(0), Png({1}));
}

}  // namespace
}  // namespace kiln
