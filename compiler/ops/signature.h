// The parsed form of an OpDef's `args` and `attrs`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/attr.h"
#include "compiler/ops/op_def.h"

namespace kiln {

// What a lowering needs of an input.
enum class InputUse : uint8_t {
  kData,      // Its elements, at run time.
  kConstant,  // Its elements, while lowering: they decide a shape.
  kShape,     // Only its type.
};

struct RankRange {
  int min = 0;
  int max = kMaxRank;
};
constexpr RankRange Rank(int rank) { return {rank, rank}; }
constexpr RankRange MinRank(int rank) { return {rank, kMaxRank}; }
constexpr RankRange MaxRank(int rank) { return {0, rank}; }

// The error says that the input `name` has the wrong rank.
absl::Status CheckRank(absl::string_view name, RankRange rank, const TensorType& type);

struct ArgSpec {
  std::string name;
  InputUse use = InputUse::kData;
  std::string count_attr;  // Empty unless the type is N*T.
  std::string type_attr;   // Empty if `dtype` is fixed.
  DType dtype = DType::kInvalid;
  bool is_ref = false;
  RankRange rank;
};

struct AttrSpec {
  std::string name;
  Attr kind;                         // A value of the right alternative.
  std::vector<DType> dtypes;         // For a type: those allowed.
  std::vector<std::string> choices;  // For a string: those allowed; empty if any is.
  std::optional<Attr> default_value;
};

struct OpSignature {
  std::vector<ArgSpec> inputs;
  std::vector<ArgSpec> outputs;
  std::vector<AttrSpec> attrs;
};

// The error quotes the part of a row that is malformed.
absl::StatusOr<OpSignature> ParseSignature(const OpDef& def);

// "int", "list of floats" and so on.
std::string KindName(const Attr& attr);

}  // namespace kiln
