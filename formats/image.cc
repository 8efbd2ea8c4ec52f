// Both libraries report errors by longjmp. So each call into one is made under Guarded, from code
// that holds nothing with a destructor.
#include "formats/image.h"

// clang-format off: jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
#include <png.h>
// clang-format on

#include <csetjmp>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace kiln {
namespace {

// Each scan of a progressive JPEG takes a pass over the image, and needs only a few bytes.
constexpr int kMaxJpegScans = 500;

class ErrorTrap {
 public:
  explicit ErrorTrap(const char* format) : format_(format) {}

  absl::Status Guarded(absl::FunctionRef<void()> calls) {
    if (setjmp(landing_) != 0) return Invalid("cannot decode the %s: %s", format_, message_);
    calls();
    return absl::OkStatus();
  }

  [[noreturn]] void Fail(const char* message) {
    message_ = message;
    std::longjmp(landing_, 1);
  }

 private:
  const char* const format_;
  std::jmp_buf landing_;
  std::string message_;
};

absl::Status CheckRequest(int64_t height, int64_t width, int channels) {
  if (channels != 0 && channels != 1 && channels != 3 && channels != 4) {
    return Invalid("expected 0, 1, 3 or 4 channels, got %d", channels);
  }
  if (height * width < kMaxImagePixels) return absl::OkStatus();
  return Invalid("expected fewer than %d pixels, got %d by %d", kMaxImagePixels, height, width);
}

void ReadPngBytes(png_structp png, png_bytep into, size_t count) {
  auto& rest = *static_cast<absl::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the file is cut short");
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(into), count));
}

// Has libpng convert whatever the file holds.
void RequestPngLayout(png_structp png, png_infop info, int channels, DType dtype) {
  const int color_type = png_get_color_type(png, info);
  const int depth = png_get_bit_depth(png, info);
  const bool has_palette = color_type == PNG_COLOR_TYPE_PALETTE;
  const bool has_color = (color_type & PNG_COLOR_MASK_COLOR) != 0;
  const bool has_alpha = (color_type & PNG_COLOR_MASK_ALPHA) != 0;
  const bool has_clear_colors = png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  if (channels == 0) {
    channels = !has_palette ? png_get_channels(png, info) : has_clear_colors ? 4 : 3;
  }
  if (channels % 2 == 1) {
    png_set_strip_alpha(png);
  } else if (has_clear_colors) {
    png_set_tRNS_to_alpha(png);
  } else if (!has_alpha) {
    // Under 8 bits this is not opaque, but it is what TensorFlow adds.
    png_set_add_alpha(png, (1 << depth) - 1, PNG_FILLER_AFTER);
  }
  if (dtype == DType::kU8) png_set_strip_16(png);
  png_set_swap(png);
  png_set_packing(png);
  if (has_palette) png_set_palette_to_rgb(png);
  if (!has_color && depth < 8) png_set_expand_gray_1_2_4_to_8(png);
  if (has_color && channels < 3) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (!has_color && channels >= 3) png_set_gray_to_rgb(png);
}

// Spreads the 8-bit samples at the front of a uint16 tensor over its whole range.
void Widen(Tensor& image) {
  for (int64_t i = image.size(); i-- > 0;) {
    image.mutable_data()[2 * i] = image.mutable_data()[2 * i + 1] = image.data()[i];
  }
}

struct JpegHandlers {
  static JpegHandlers& Of(j_common_ptr jpeg) {
    return *static_cast<JpegHandlers*>(jpeg->client_data);
  }

  static void OnError(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    Of(jpeg).trap.Fail(message);
  }

  // At an early end, libjpeg only warns, and makes up the rest.
  static void OnMessage(j_common_ptr jpeg, int /*level*/) {
    if (jpeg->err->msg_code == JWRN_JPEG_EOF && !Of(jpeg).allow_truncated) OnError(jpeg);
  }

  static void OnProgress(j_common_ptr jpeg) {
    if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxJpegScans) {
      Of(jpeg).trap.Fail("it has too many scans");
    }
  }

  bool allow_truncated;
  ErrorTrap trap{"JPEG"};
};

// Adobe's programs store the inks inverted.
absl::StatusOr<Tensor> CmykToRgb(const Tensor& cmyk, bool inverted) {
  KILN_ASSIGN_OR_RETURN(Tensor rgb,
                        Tensor::Allocate({DType::kU8, {cmyk.dims()[0], cmyk.dims()[1], 3}}));
  const auto light = [&](int64_t i) {
    return static_cast<int>(cmyk.data()[i]) ^ (inverted ? 0 : 255);
  };
  for (int64_t i = 0, size = rgb.size(); i < size; ++i) {
    const int64_t pixel = i / 3 * 4;
    rgb.mutable_data()[i] = static_cast<std::byte>(light(pixel + i % 3) * light(pixel + 3) / 255);
  }
  return rgb;
}

}  // namespace

ImageFormat SniffImageFormat(absl::string_view bytes) {
  if (absl::StartsWith(bytes, "\x89PNG\r\n\x1a\n")) return ImageFormat::kPng;
  if (absl::StartsWith(bytes, "\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (absl::StartsWith(bytes, "GIF8")) return ImageFormat::kGif;
  return absl::StartsWith(bytes, "BM") ? ImageFormat::kBmp : ImageFormat::kUnknown;
}

absl::StatusOr<Tensor> DecodeImage(absl::string_view bytes, int channels) {
  switch (SniffImageFormat(bytes)) {
    case ImageFormat::kPng:
      return DecodePng(bytes, channels);
    case ImageFormat::kJpeg:
      return DecodeJpeg(bytes, channels);
    case ImageFormat::kGif:
    case ImageFormat::kBmp:
      return absl::UnimplementedError("GIF and BMP images are not supported, only PNG and JPEG");
    case ImageFormat::kUnknown:
      break;
  }
  return Invalid("expected a PNG or JPEG image, got %d bytes of something else", bytes.size());
}

absl::StatusOr<Tensor> DecodePng(absl::string_view bytes, int channels, DType dtype) {
  ErrorTrap trap("PNG");
  const auto on_error = [](png_structp png, png_const_charp message) {
    static_cast<ErrorTrap*>(png_get_error_ptr(png))->Fail(message);
  };
  png_structp png = nullptr;
  png_infop info = nullptr;
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  KILN_RETURN_IF_ERROR(trap.Guarded([&] {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &trap, on_error,
                                 [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
    if (info == nullptr) trap.Fail("out of memory");
    png_set_read_fn(png, &bytes, ReadPngBytes);
    png_read_info(png, info);
  }));
  const int64_t height = png_get_image_height(png, info);
  const int64_t width = png_get_image_width(png, info);
  KILN_RETURN_IF_ERROR(CheckRequest(height, width, channels));
  int passes = 0;
  KILN_RETURN_IF_ERROR(trap.Guarded([&] {
    RequestPngLayout(png, info, channels, dtype);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  }));
  KILN_ASSIGN_OR_RETURN(Tensor image,
                        Tensor::Allocate({dtype, {height, width, png_get_channels(png, info)}}));
  const int64_t row_bytes = png_get_rowbytes(png, info);
  KILN_CHECK(height * row_bytes <= image.bytes());
  auto* pixels = reinterpret_cast<png_bytep>(image.mutable_data());
  KILN_RETURN_IF_ERROR(trap.Guarded([&] {
    for (int64_t row = 0; row < passes * height; ++row) {
      png_read_row(png, pixels + row % height * row_bytes, nullptr);
    }
    png_read_end(png, info);
  }));
  if (height * row_bytes < image.bytes()) Widen(image);
  return image;
}

absl::StatusOr<Tensor> DecodeJpeg(absl::string_view bytes, int channels,
                                  const JpegOptions& options) {
  if (channels == 4) return Invalid("a JPEG cannot be decoded to 4 channels");
  JpegHandlers handlers{options.allow_truncated};
  jpeg_error_mgr errors;
  jpeg_progress_mgr progress{.progress_monitor = JpegHandlers::OnProgress};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors), .client_data = &handlers};
  errors.error_exit = JpegHandlers::OnError;
  errors.emit_message = JpegHandlers::OnMessage;
  const absl::Cleanup destroy = [&] { jpeg_destroy_decompress(&jpeg); };
  KILN_RETURN_IF_ERROR(handlers.trap.Guarded([&] {
    jpeg_create_decompress(&jpeg);
    jpeg.progress = &progress;
    jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    jpeg_read_header(&jpeg, TRUE);
  }));
  KILN_RETURN_IF_ERROR(CheckRequest(jpeg.image_height, jpeg.image_width, channels));
  const bool grey = channels == 1 || (channels == 0 && jpeg.num_components == 1);
  const bool inks = !grey && jpeg.num_components == 4;
  jpeg.out_color_space = grey ? JCS_GRAYSCALE : inks ? JCS_CMYK : JCS_RGB;
  jpeg.scale_num = 1;
  jpeg.scale_denom = options.ratio;
  jpeg.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
  jpeg.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  KILN_RETURN_IF_ERROR(handlers.trap.Guarded([&] { jpeg_start_decompress(&jpeg); }));
  KILN_ASSIGN_OR_RETURN(
      Tensor image,
      Tensor::Allocate(
          {DType::kU8, {jpeg.output_height, jpeg.output_width, jpeg.output_components}}));
  const int64_t row_bytes = image.bytes() / jpeg.output_height;
  KILN_RETURN_IF_ERROR(handlers.trap.Guarded([&] {
    while (jpeg.output_scanline < jpeg.output_height) {
      auto* row =
          reinterpret_cast<JSAMPROW>(image.mutable_data() + jpeg.output_scanline * row_bytes);
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_decompress(&jpeg);
  }));
  return inks ? CmykToRgb(image, jpeg.saw_Adobe_marker != 0) : image;
}

}  // namespace kiln
