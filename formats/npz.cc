#include "formats/npz.h"

#include <zip.h>

#include <deque>
#include <istream>
#include <memory>
#include <streambuf>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "formats/npy.h"

namespace kiln {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::Status ZipError(absl::string_view context, zip_error_t* error) {
  const bool from_system = zip_error_system_type(error) == ZIP_ET_SYS;
  return {from_system ? absl::ErrnoToStatusCode(zip_error_code_system(error))
                      : absl::StatusCode::kInvalidArgument,
          absl::StrCat(context, ": ", zip_error_strerror(error))};
}

absl::Status WriteError(const std::string& path, zip_error_t* error) {
  return ZipError(path + ": cannot write", error);
}

absl::StatusOr<Archive> OpenArchive(const std::string& path, int flags, absl::string_view verb) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive != nullptr) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const absl::Status status = ZipError(absl::StrCat(path, ": cannot ", verb), &error);
  zip_error_fini(&error);
  return status;
}

class MemberBuffer final : public std::streambuf {
 public:
  explicit MemberBuffer(zip_file_t* member) : member_(member) {}

 private:
  int_type underflow() override {
    const zip_int64_t count = zip_fread(member_, block_.data(), block_.size());
    if (count <= 0) return traits_type::eof();
    setg(block_.data(), block_.data(), block_.data() + count);
    return traits_type::to_int_type(block_[0]);
  }

  zip_file_t* const member_;
  std::string block_ = std::string(size_t{64} << 10, '\0');
};

absl::StatusOr<Tensor> ReadMember(zip_t* archive, zip_int64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive, index, 0), zip_fclose);
  if (member == nullptr) return ZipError("cannot read", zip_get_error(archive));
  MemberBuffer buffer(member.get());
  std::istream in(&buffer);
  absl::StatusOr<Tensor> tensor = ReadNpy(in);
  in.peek();  // libzip compares the checksum when it meets the end.
  zip_error_t* const error = zip_file_get_error(member.get());
  return zip_error_code_zip(error) == ZIP_ER_OK ? tensor : ZipError("cannot read", error);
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

absl::StatusOr<std::vector<std::pair<std::string, Tensor>>> ReadNpzFile(const std::string& path) {
  KILN_ASSIGN_OR_RETURN(const Archive archive, OpenArchive(path, ZIP_RDONLY, "read"));
  std::vector<std::pair<std::string, Tensor>> arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* const name = zip_get_name(archive.get(), i, 0);
    if (name == nullptr) return ZipError(path + ": cannot read", zip_get_error(archive.get()));
    absl::StatusOr<Tensor> tensor = ReadMember(archive.get(), i);
    if (!tensor.ok()) return Annotate(tensor.status(), absl::StrCat(path, ": ", name));
    arrays.emplace_back(absl::StripSuffix(name, ".npy"), *std::move(tensor));
  }
  return arrays;
}

absl::StatusOr<std::vector<std::string>> ReadNpzKeys(const std::string& path) {
  KILN_ASSIGN_OR_RETURN(const Archive archive, OpenArchive(path, ZIP_RDONLY, "read"));
  std::vector<std::string> keys;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    absl::string_view name = absl::NullSafeStringView(zip_get_name(archive.get(), i, 0));
    if (absl::ConsumeSuffix(&name, ".npy")) keys.emplace_back(name);
  }
  return keys;
}

absl::StatusOr<Tensor> ReadNpzArray(const std::string& path, const std::string& key) {
  KILN_ASSIGN_OR_RETURN(const Archive archive, OpenArchive(path, ZIP_RDONLY, "read"));
  const std::string name = key + ".npy";
  const zip_int64_t index = zip_name_locate(archive.get(), name.c_str(), 0);
  if (index < 0) return absl::NotFoundError(absl::StrCat(path, " has no ", name));
  absl::StatusOr<Tensor> tensor = ReadMember(archive.get(), index);
  return tensor.ok() ? tensor : Annotate(tensor.status(), absl::StrCat(path, ": ", name));
}

absl::Status WriteNpzFile(const std::string& path,
                          absl::Span<const std::pair<std::string, Tensor>> arrays) {
  // libzip would delete the file in place of writing an empty archive.
  if (arrays.empty()) return Invalid("%s: there are no arrays to write", path);
  KILN_ASSIGN_OR_RETURN(Archive archive, OpenArchive(path, ZIP_CREATE | ZIP_TRUNCATE, "write"));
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
