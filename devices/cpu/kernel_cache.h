#pragma once

#include <memory>
#include <string>
#include <utility>

#include "devices/llvm/family_cache.h"
#include "devices/llvm/machine_code.h"

namespace kiln {

class KernelCache final : public FamilyCache<MachineCode> {
 public:
  // Code uses the features of the target's processor, whatever more this one has.
  explicit KernelCache(const Target& target, std::unique_ptr<DiskCache> disk = nullptr,
                       std::string dump_dir = "")
      : FamilyCache(target, target.isa, std::move(disk), std::move(dump_dir)) {}

 private:
  absl::StatusOr<std::string> Compile(Code& code, absl::string_view suffix,
                                      const std::string& dump_dir) override;
  Result Load(const std::string& image) override;
};

using CodeRequest = KernelCache::Request;

}  // namespace kiln
