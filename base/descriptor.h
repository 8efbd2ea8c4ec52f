#pragma once

#include <unistd.h>

#include <utility>

#include "absl/strings/string_view.h"

namespace kiln {

// Owns a file descriptor, or the -1 of a call that failed.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~FileDescriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

  // Fills a new file. Bytes that would pass the process's limit on file size are refused, as
  // writing them would raise a fatal signal.
  bool Fill(absl::string_view bytes) const;

 private:
  int number_;
};

}  // namespace kiln
