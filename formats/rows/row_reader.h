// Reading rows has two steps, so that one large file is parsed in parallel: a reader only finds
// where rows end, and any thread turns the chunk that it cut into tensors.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/file_access.h"
#include "formats/rows/rows.h"

namespace kiln {

// One sequence of rows. Most are one file. A folder of images is many, and so is a .npy file for
// each of several fields.
struct RowInput {
  std::string name;  // For messages.
  RowFormat format;
  std::vector<std::string> files;
};

// Where a job puts its bad rows, and the results of inputs that it no longer has, below its output.
// A search of folders leaves these out.
inline constexpr char kRejectsFolder[] = "_rejects";
inline constexpr char kRemovedFolder[] = "_removed";

// Expands files, folders and globs, each in natural order of name. All have one format. A pattern
// that matches nothing is an error. `fields` show which .npy files are read side by side.
absl::StatusOr<std::vector<RowInput>> FindInputs(absl::Span<const std::string> patterns,
                                                 std::optional<RowFormat> format,
                                                 const FileAccess& files,
                                                 absl::Span<const Field> fields = {});

struct ReadOptions {
  std::vector<Field> fields;
  std::string encoding;                      // Empty: UTF-8.
  std::optional<char> separator;             // By default, the one that the header shows.
  std::optional<char> decimal;               // By default, the one that the numbers show.
  std::map<std::string, std::string> image;  // size, range and channels.
  // If EncodeRows wrote the file, whether it did so `verbatim`. Then nothing is guessed, trimmed or
  // skipped, escapes are undone, and each field gets exactly the tensor that was written.
  struct OwnOutput {
    bool verbatim = false;
  };
  std::optional<OwnOutput> own_output;
};

// A place between two rows. It can be stored, and means the same while the input is unchanged.
struct RowCursor {
  int64_t offset = 0;  // In the format's own unit.
  int64_t row = 0;     // Lines or rows before it.
};

// Rows as they are in the file. It may outlive its reader.
class RowChunk {
 public:
  virtual ~RowChunk() = default;
  virtual int64_t size() const = 0;  // Good rows and bad.
  // A bad row becomes a reject. An error means that the file cannot be read as asked. Call it once.
  virtual absl::StatusOr<Rows> Parse() = 0;
};

// Its memory does not grow with the input. Errors name the file. Not thread-safe.
class RowReader {
 public:
  virtual ~RowReader() = default;
  // Exactly `count` rows, or all that are left; null at the end. So the rows of a chunk and their
  // values depend on the input and the counts alone, and not on where reading was resumed.
  virtual absl::StatusOr<std::unique_ptr<RowChunk>> Next(int64_t count) = 0;
  virtual RowCursor cursor() const = 0;  // After the last chunk.
  virtual double fraction() const = 0;   // Of the input that lies before cursor(), roughly.
};

// Fails if the input's columns do not fit the fields. It seeks to `from` where the file allows.
absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(const RowInput& input,
                                                    const ReadOptions& options,
                                                    const FileAccess& files, RowCursor from = {});

}  // namespace kiln
