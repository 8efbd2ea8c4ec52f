#include "compiler/import/foreign_model.h"

#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/footprint.h"
#include "base/status.h"
#include "compiler/import/stablehlo/stablehlo.h"
#include "compiler/import/tflite/tflite.h"
#include "formats/granted_file.h"
#include "proto/saved_model.pb.h"
#include "proto/tensor_codec.h"

namespace kiln {
namespace {

enum class Format : uint8_t { kOther, kTfLite, kStableHlo };

Format FormatOf(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    return Format::kOther;
  std::string start(16, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (extension == ".tflite" || IsTfLite(start)) return Format::kTfLite;
  const bool is_module =
      start.starts_with("module ") || start.starts_with("#loc = ") || start.starts_with("#loc1 = ");
  return is_module || extension.starts_with(".mlir") || extension == ".stablehlo"
             ? Format::kStableHlo
             : Format::kOther;
}

void Encode(const std::map<std::string, SignatureTensor>& tensors,
            google::protobuf::Map<std::string, proto::TensorInfo>& infos) {
  for (const auto& [key, tensor] : tensors) {
    proto::TensorInfo& info = infos[key];
    info.set_name(tensor.name + ":0");
    info.set_dtype(EncodeDType(tensor.dtype));
    EncodeShape(tensor.shape.dims, *info.mutable_tensor_shape());
  }
}

}  // namespace

bool IsForeignModel(const std::string& path) { return FormatOf(path) != Format::kOther; }

absl::StatusOr<ModelFile> ImportForeignModel(const std::string& path) {
  FileAccess files;
  KILN_RETURN_IF_ERROR(files.Grant("/", FileAccess::kRead));  // The caller has checked it.
  KILN_ASSIGN_OR_RETURN(const auto file, InputFile::Open(path, files));
  KILN_RETURN_IF_ERROR(CheckFootprint(file->size()));
  KILN_ASSIGN_OR_RETURN(const std::string bytes, file->ReadAll(MaxFootprint()));
  KILN_ASSIGN_OR_RETURN(ModelFile model, FormatOf(path) == Format::kTfLite
                                             ? ImportTfLite(bytes)
                                             : ImportStableHlo(bytes));
  for (const auto& [name, signature] : model.signatures) {
    proto::SignatureDef def;
    def.set_method_name("tensorflow/serving/predict");
    Encode(signature.inputs, *def.mutable_inputs());
    Encode(signature.outputs, *def.mutable_outputs());
    model.signature_defs[name] = def.SerializeAsString();
  }
  return model;
}

}  // namespace kiln
