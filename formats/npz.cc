#include "formats/npz.h"

#include <zip.h>

#include <deque>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "formats/npy.h"

namespace kiln {
namespace {

absl::Status WriteError(const std::string& path, zip_error_t* error) {
  const bool from_system = zip_error_system_type(error) == ZIP_ET_SYS;
  return {from_system ? absl::ErrnoToStatusCode(zip_error_code_system(error))
                      : absl::StatusCode::kInvalidArgument,
          absl::StrCat(path, ": cannot write: ", zip_error_strerror(error))};
}

zip_buffer_fragment_t Fragment(absl::string_view bytes) {
  // libzip only reads a source, though its fragments are not const.
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

// `bytes` must last until the archive is closed.
bool AddMember(zip_t* archive, const std::string& name, const NpyBytes& bytes) {
  const zip_buffer_fragment_t parts[] = {Fragment(bytes.header), Fragment(bytes.body.raw())};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts, std::size(parts), 0);
  if (source == nullptr) return false;
  const zip_int64_t index =
      zip_file_add(archive, name.c_str(), source, ZIP_FL_OVERWRITE | ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

absl::Status WriteNpzFile(const std::string& path,
                          absl::Span<const std::pair<std::string, Tensor>> arrays) {
  // libzip would delete the file in place of writing an empty archive.
  if (arrays.empty()) return Invalid("%s: there are no arrays to write", path);
  int code = 0;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code), zip_discard);
  if (archive == nullptr) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const absl::Status status = WriteError(path, &error);
    zip_error_fini(&error);
    return status;
  }
  std::deque<NpyBytes> members;
  for (const auto& [key, tensor] : arrays) {
    KILN_ASSIGN_OR_RETURN(members.emplace_back(), EncodeNpy(tensor));
    if (!AddMember(archive.get(), key + ".npy", members.back())) {
      return WriteError(path, zip_get_error(archive.get()));
    }
  }
  // Writes a temporary file, and renames it.
  if (zip_close(archive.get()) != 0) return WriteError(path, zip_get_error(archive.get()));
  static_cast<void>(archive.release());
  return absl::OkStatus();
}

}  // namespace kiln
