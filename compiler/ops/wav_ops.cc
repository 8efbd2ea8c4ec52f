// WAV files of 16-bit PCM, which are the only ones that TensorFlow reads and writes.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "compiler/ops/host_context.h"
#include "formats/byte_coding.h"

namespace kiln {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr float kFullScale = 32768;
constexpr uint16_t kPcm = 1;
constexpr size_t kRiffHeaderBytes = 12;
constexpr size_t kChunkHeaderBytes = 8;

// The start of the "fmt " chunk.
struct WavFormat {
  uint16_t encoding;
  uint16_t channels;
  uint32_t frames_per_second;
  uint32_t bytes_per_second;
  uint16_t bytes_per_frame;
  uint16_t bits_per_sample;
};

template <typename T>
T ReadAt(absl::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

absl::StatusOr<absl::string_view> FindChunk(absl::string_view file, absl::string_view id) {
  for (size_t at = kRiffHeaderBytes; at + kChunkHeaderBytes <= file.size();) {
    const size_t size = ReadAt<uint32_t>(file, at + 4);
    const absl::string_view body = file.substr(at + kChunkHeaderBytes, size);
    if (file.substr(at, 4) == id) {
      if (body.size() == size) return body;
      return Invalid("the WAV file is truncated: expected %d bytes in its \"%s\" chunk, got %d",
                     size, id, body.size());
    }
    at += kChunkHeaderBytes + size + size % 2;
  }
  return Invalid("the WAV file has no \"%s\" chunk", id);
}

absl::StatusOr<WavFormat> ReadFormat(absl::string_view file) {
  if (file.size() < kRiffHeaderBytes || file.substr(0, 4) != "RIFF" ||
      file.substr(8, 4) != "WAVE") {
    return Invalid("expected a WAV file, got one that starts with \"%s\"",
                   absl::CEscape(file.substr(0, kRiffHeaderBytes)));
  }
  KILN_ASSIGN_OR_RETURN(const absl::string_view chunk, FindChunk(file, "fmt "));
  if (chunk.size() < sizeof(WavFormat)) return Invalid("the WAV file's format is cut short");
  const auto format = ReadAt<WavFormat>(chunk, 0);
  if (format.encoding != kPcm || format.bits_per_sample != 16) {
    return Invalid("expected a WAV file of 16-bit PCM (encoding 1), got %d bits in encoding %d",
                   format.bits_per_sample, format.encoding);
  }
  if (format.channels == 0 || format.bytes_per_frame != 2 * format.channels ||
      format.bytes_per_second != format.bytes_per_frame * format.frames_per_second) {
    return Invalid("the WAV file's %d channels do not match its byte rates", format.channels);
  }
  return format;
}

// Missing frames are silent, and missing channels repeat the last one.
absl::Status RunDecodeWav(HostContext& op) {
  const absl::string_view file = op.Input(0).StringAt(0);
  KILN_ASSIGN_OR_RETURN(const WavFormat format, ReadFormat(file));
  KILN_ASSIGN_OR_RETURN(const absl::string_view data, FindChunk(file, "data"));
  const int64_t stored = std::ssize(data) / format.bytes_per_frame;
  const auto desired = [&](const char* name, int64_t otherwise) {
    return op.Int(name) == -1 ? otherwise : op.Int(name);
  };
  const int64_t frames = desired("desired_samples", stored);
  const int64_t channels = desired("desired_channels", format.channels);
  KILN_ASSIGN_OR_RETURN(Tensor audio, Tensor::Allocate({DType::kF32, {frames, channels}}));
  auto* const samples = reinterpret_cast<float*>(audio.mutable_data());
  std::fill_n(samples, audio.size(), 0);
  for (int64_t frame = 0; frame < std::min(frames, stored); ++frame) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t source =
          frame * format.channels + std::min<int64_t>(channel, format.channels - 1);
      samples[frame * channels + channel] =
          static_cast<float>(ReadAt<int16_t>(data, 2 * source)) / kFullScale;
    }
  }
  return op.Outputs({audio, Tensor::FromInts({DType::kI32}, {format.frames_per_second})});
}

absl::Status RunEncodeWav(HostContext& op) {
  const Tensor& audio = op.Input(0);
  const int64_t channels = audio.dims()[1];
  const int64_t rate = op.Input(1).IntAt(0);
  if (rate <= 0) return Invalid("expected a positive sample_rate, got %d", rate);
  constexpr uint32_t kBytesBesideData = 4 + 2 * kChunkHeaderBytes + sizeof(WavFormat);
  if (channels == 0 || channels > std::numeric_limits<int16_t>::max() ||
      2 * audio.size() > std::numeric_limits<uint32_t>::max() - kBytesBesideData) {
    return Invalid("expected 1 to 32767 channels and under 4 GiB, got %s", Print(audio.type()));
  }
  const WavFormat format{kPcm,
                         static_cast<uint16_t>(channels),
                         static_cast<uint32_t>(rate),
                         static_cast<uint32_t>(2 * channels * rate),
                         static_cast<uint16_t>(2 * channels),
                         16};
  const auto data_bytes = static_cast<uint32_t>(2 * audio.size());
  std::vector<std::string> file(1);
  file[0] =
      absl::StrCat("RIFF", BytesOf(kBytesBesideData + data_bytes), "WAVEfmt ",
                   BytesOf(uint32_t{sizeof format}), BytesOf(format), "data", BytesOf(data_bytes));
  for (int64_t i = 0, count = audio.size(); i < count; ++i) {
    const double level = std::round(audio.DoubleAt(i) * kFullScale);
    const double held = std::isnan(level) ? 0 : std::clamp<double>(level, -32768, 32767);
    absl::StrAppend(file.data(), BytesOf(static_cast<int16_t>(held)));
  }
  return op.Output(0, Tensor::FromStrings({}, std::move(file)));
}

constexpr OpDef kOps[] = {
    {"DecodeWav", "contents: string rank 0 -> audio: float32, sample_rate: int32",
     "desired_channels: int = -1; desired_samples: int = -1", RunDecodeWav},
    {"EncodeWav", "audio: float32 rank 2, sample_rate: int32 rank 0 -> contents: string", "",
     RunEncodeWav},
};

}  // namespace

OpTable WavOps() { return kOps; }

}  // namespace kiln
