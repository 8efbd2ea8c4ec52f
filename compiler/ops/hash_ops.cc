// Hash buckets and fingerprints.
#include <utility>

#include "compiler/ops/string_hash.h"
#include "compiler/ops/text_support.h"

namespace kiln {
namespace {

absl::Status OutputBuckets(HostContext& op, const StringHash& hash) {
  const int64_t buckets = op.Int("num_buckets");
  if (buckets < 1) return Invalid("expected at least one bucket, got %d", buckets);
  return MapStringsToInts(op, [&](absl::string_view text) { return hash(text) % buckets; });
}

absl::Status RunBucket(HostContext& op) { return OutputBuckets(op, MurmurHash); }
absl::Status RunBucketFast(HostContext& op) { return OutputBuckets(op, FarmHash); }

absl::Status RunBucketStrong(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const StringHash hash, SipHash(op.Ints("key")));
  return OutputBuckets(op, hash);
}

uint64_t FingerprintOf(const Tensor& row) {
  if (row.dtype() != DType::kString) return FarmHash(row.raw());
  if (row.size() == 1) return FarmHash(row.StringAt(0));
  std::vector<uint64_t> parts(row.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = FarmHash(row.StringAt(i));
  return FarmHash({reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(uint64_t)});
}

absl::Status RunFingerprint(HostContext& op) {
  const Tensor& data = op.Input(0);
  if (const absl::string_view method = op.Input(1).StringAt(0); method != "farmhash64") {
    return Invalid("expected the method \"farmhash64\", got %s", Excerpt(method));
  }
  const int64_t rows = data.dims()[0];
  KILN_ASSIGN_OR_RETURN(Tensor prints, Tensor::Allocate({DType::kU8, {rows, sizeof(uint64_t)}}));
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t width = data.size() / rows;
    reinterpret_cast<uint64_t*>(prints.mutable_data())[row] =
        FingerprintOf(data.Part(row * width, {width}));
  }
  return op.Output(0, std::move(prints));
}

constexpr OpDef kOps[] = {
    {"StringToHashBucket", "string_tensor: string -> output: int64", "num_buckets: int", RunBucket},
    {"StringToHashBucketFast", "input: string -> output: int64", "num_buckets: int", RunBucketFast},
    {"StringToHashBucketStrong", "input: string -> output: int64", "num_buckets: int; key: ints",
     RunBucketStrong},
    {"Fingerprint", "data: T rank 1+, method: string rank 0 -> fingerprint: uint8",
     "T: {numeric, complex, bool, string}", RunFingerprint},
};

}  // namespace

OpTable HashOps() { return kOps; }

}  // namespace kiln
