// A folder for tests of arrays, records and images, and what reading it gives as text.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "formats/rows/row_reader.h"
#include "formats/rows/row_writer.h"

namespace kiln {

std::string ShowTensor(const Tensor& tensor);  // "f32[2] 1, 2", or "none".

std::string GzipBytes(absl::string_view bytes);
std::string ZlibBytes(absl::string_view bytes);
std::string ZstdBytes(absl::string_view bytes);

Column TensorColumn(std::string name, Tensor values);

class BinaryFilesTest : public testing::Test {
 protected:
  BinaryFilesTest();
  ~BinaryFilesTest() override;

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }
  void Write(const std::string& name, absl::string_view bytes) const;
  // Writes the files of "out/part-0", each with the rows `copies` times over.
  void WritePart(RowFormat format, int64_t count, const std::vector<Column>& columns,
                 int copies = 1) const;

  absl::StatusOr<std::vector<RowInput>> Find(const std::string& pattern) const;
  absl::StatusOr<std::unique_ptr<RowReader>> Open(const std::string& pattern,
                                                  RowCursor from = {}) const;
  // All rows, as one chunk.
  absl::StatusOr<Rows> ReadAll(const std::string& pattern) const;
  // The fields, other columns and rejects of all rows, between " | "; or else the error.
  std::string Show(const std::string& pattern) const;
  // Checks that chunks of `count` rows are the same with a new reader for each.
  void ExpectResumes(const std::string& pattern, int64_t count) const;

  ReadOptions options_;

 private:
  std::string folder_ = testing::TempDir() + "kiln-binary-XXXXXX";
  FileAccess files_;
};

}  // namespace kiln
