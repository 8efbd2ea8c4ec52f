#include "cli/feeds.h"

#include <png.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "formats/npz.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;

class FeedsTest : public testing::Test {
 protected:
  FeedsTest() { KILN_CHECK(mkdtemp(folder_.data()) != nullptr); }
  ~FeedsTest() override { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }

  absl::StatusOr<Tensor> Read(const std::string& file, DType dtype, const Dims& dims) const {
    return ReadFeed("x", Path(file), dtype, {dims});
  }
  std::string Refusal(const std::string& file, DType dtype, const Dims& dims) const {
    return std::string(Read(file, dtype, dims).status().message());
  }

 private:
  std::string folder_ = testing::TempDir() + "feeds-XXXXXX";
};

TEST_F(FeedsTest, ChoosesAnArrayOfAnArchive) {
  const Tensor one = MakeTensor(kF32, {}, {1});
  const Tensor two = MakeTensor(kF32, {}, {2});
  ASSERT_THAT(WriteNpzFile(Path("a.npz"), {{"y", one}, {"x:0", two}}), IsOk());
  ASSERT_THAT(WriteNpzFile(Path("b.npz"), {{"arr_0", one}}), IsOk());
  EXPECT_TRUE(Near(Read("a.npz", kF32, {}).value(), two));
  EXPECT_TRUE(Near(Read("a.npz,key=y", kF32, {}).value(), one));
  EXPECT_TRUE(Near(Read("b.npz", kF32, {}).value(), one));
  EXPECT_THAT(Refusal("a.npz,key=z", kF32, {}), HasSubstr("one of y, x:0"));
  EXPECT_THAT(ExpandFeedFlags({"z=1", Path("a.npz")}).value(),
              ElementsAre("z=1", "y=" + Path("a.npz"), "x:0=" + Path("a.npz")));
}

TEST_F(FeedsTest, FeedsAFilesBytesToAString) {
  const std::string bytes("a\0b\0", 4);
  std::ofstream(Path("a.jpg")) << bytes;
  EXPECT_TRUE(Identical(ReadFeed("x", "@" + Path("a.jpg"), kString, {}).value(),
                        Tensor::FromStrings({}, {bytes})));
  EXPECT_TRUE(Identical(Read("a.jpg", kString, {-1}).value(), Tensor::FromStrings({1}, {bytes})));
  EXPECT_EQ(ReadFeed("x", R"(["a.jpg,b"])", kString, {}).value().StringAt(0), "a.jpg,b");
  EXPECT_FALSE(ReadFeed("x", "@" + Path("a.jpg"), kF32, {}).ok());
  EXPECT_TRUE(absl::IsNotFound(ReadFeed("x", "@" + Path("absent"), kString, {}).status()));
}

TEST_F(FeedsTest, ResizesAndScalesAnImageOnlyWhenTold) {
  constexpr uint8_t kPixels[] = {0, 255};
  png_image image{.version = PNG_IMAGE_VERSION, .width = 2, .height = 1, .format = PNG_FORMAT_GRAY};
  ASSERT_TRUE(png_image_write_to_file(&image, Path("a.PNG").c_str(), 0, kPixels, 0, nullptr));
  EXPECT_TRUE(Near(Read("a.PNG", kU8, {-1, -1, 3}).value(),
                   MakeTensor(kU8, {1, 2, 3}, {0, 0, 0, 255, 255, 255})));
  const Dims dims = {-1, 1, 4, 1};
  EXPECT_TRUE(Near(Read("a.PNG,size=1x4,range=-1:1", kF32, dims).value(),
                   MakeTensor(kF32, {1, 1, 4, 1}, {-1, -0.5, 0.5, 1})));
  EXPECT_THAT(Refusal("a.PNG,size=1x4", kF32, dims), HasSubstr("range="));
  EXPECT_THAT(Refusal("a.PNG,range=0:1", kF32, dims), HasSubstr("the image is 1x2"));
  EXPECT_THAT(Refusal("a.PNG,size=1x4", kI8, dims), HasSubstr("does not fit int8"));
  EXPECT_THAT(Refusal("a.PNG,size=4", kU8, dims), HasSubstr("got size=4"));
}

}  // namespace
}  // namespace kiln
