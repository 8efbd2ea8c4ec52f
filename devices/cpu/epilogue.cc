#include "devices/cpu/epilogue.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/passes/reach.h"

namespace kiln {
namespace {

Axis WithSumsStep(Nest nest, const Anatomy& anatomy, int64_t step) {
  Axis axis = PopInnermost(nest, anatomy.epilogue.accesses.size());
  axis.steps[anatomy.sums] = step;
  return axis;
}

Axis OnePanel(const Anatomy& anatomy, int64_t row_bytes) {
  const int size = SizeOf(anatomy.dtype);
  Axis columns = WithSumsStep(NestOf(anatomy.epilogue, LoopRole::kColumn), anatomy, size);
  columns.extent = std::min(columns.extent, row_bytes / size);
  return columns;
}

enum class Spread : uint8_t { kScalar, kByColumn, kByElement };

// Peels a body from its store towards its dot.
class EpilogueMatcher {
 public:
  explicit EpilogueMatcher(const Kernel& kernel)
      : kernel_(kernel), at_(&kernel.body[kernel.body.back().operands[0]]) {}

  bool AtDot(DType dtype) const { return at_->prim == Prim::kPackedDot && at_->dtype == dtype; }

  bool TakeCast(Prim prim, DType to) {
    if (at_->prim != prim || at_->dtype != to) return false;
    at_ = &kernel_.body[at_->operands[0]];
    return true;
  }

  std::optional<float> TakeBound(Prim prim) {
    const Instruction* bound = Take(prim, [](const Instruction& operand) {
      return operand.prim == Prim::kConstant && !std::isnan(FloatOf(operand));
    });
    return bound == nullptr ? std::nullopt : std::optional(FloatOf(*bound));
  }

  // The access, or -1.
  int TakeLoad(Prim prim, Spread spread) {
    const Instruction* load = Take(prim, [&](const Instruction& operand) {
      if (operand.prim != Prim::kGather || !operand.operands.empty()) return false;
      return ColumnStride(operand.access) == (spread == Spread::kScalar ? 0 : 1) &&
             IsSameForEachRow(operand.access) == (spread != Spread::kByElement);
    });
    return load == nullptr ? -1 : load->access;
  }

  int64_t ColumnStride(int access) const {
    const auto column = std::ranges::find(kernel_.loops, LoopRole::kColumn, &Loop::role);
    return kernel_.accesses[access].map.strides[column - kernel_.loops.begin()];
  }

 private:
  static float FloatOf(const Instruction& constant) {
    return std::bit_cast<float>(static_cast<uint32_t>(constant.bits));
  }

  bool IsSameForEachRow(int access) const {
    for (size_t i = 0; i < kernel_.loops.size(); ++i) {
      const bool moves = kernel_.accesses[access].map.strides[i] != 0;
      if (moves && kernel_.loops[i].role == LoopRole::kRow) return false;
    }
    return true;
  }

  // If at a `prim` with an operand that `fits`, moves to the other and returns that one.
  const Instruction* Take(Prim prim, absl::FunctionRef<bool(const Instruction&)> fits) {
    for (int side = 0; side < 2 && at_->prim == prim; ++side) {
      const Instruction& operand = kernel_.body[at_->operands[side]];
      if (!fits(operand)) continue;
      at_ = &kernel_.body[at_->operands[1 - side]];
      return &operand;
    }
    return nullptr;
  }

  const Kernel& kernel_;
  const Instruction* at_;
};

std::optional<PlainEpilogue> MatchRequantization(EpilogueMatcher matcher, PlainEpilogue plain) {
  if (!matcher.TakeCast(Prim::kConvert, DType::kU8) ||
      !matcher.TakeCast(Prim::kBitcast, DType::kI32)) {
    return std::nullopt;
  }
  plain.ceiling = matcher.TakeBound(Prim::kMin);
  plain.floor = matcher.TakeBound(Prim::kMax);
  plain.offset = matcher.TakeLoad(Prim::kAdd, Spread::kScalar);
  plain.scale = matcher.TakeLoad(Prim::kMul, Spread::kScalar);
  plain.has_one_scale = plain.scale >= 0;
  if (!plain.has_one_scale) plain.scale = matcher.TakeLoad(Prim::kMul, Spread::kByColumn);
  if (!matcher.TakeCast(Prim::kConvert, DType::kF32)) return std::nullopt;
  plain.bias = matcher.TakeLoad(Prim::kAdd, Spread::kByColumn);
  const bool is_whole =
      plain.ceiling && plain.floor && plain.offset >= 0 && plain.scale >= 0 && plain.bias >= 0;
  return is_whole && matcher.AtDot(DType::kI32) ? std::optional(plain) : std::nullopt;
}

}  // namespace

Anatomy::Anatomy(const Kernel& kernel) {
  const Instruction& dot = *FindAnchor(kernel.body);
  dtype = dot.dtype;
  on_bytes = IsOnBytes(kernel);
  left = kernel.body[dot.operands[0]].access;
  right = kernel.body[dot.operands[1]].access;

  // The sums are loaded through what was the left side's access.
  std::vector<int> renumbered;
  for (Instruction instruction : kernel.body) {
    const bool is_dot = instruction.prim == Prim::kPackedDot;
    renumbered.push_back(static_cast<int>(epilogue.body.size()));
    if (instruction.access == left || instruction.access == right) continue;
    if (is_dot) instruction = {Prim::kGather, dtype, {}, left};
    for (int& operand : instruction.operands) operand = renumbered[operand];
    if (instruction.access >= 0) {
      epilogue.accesses.push_back(kernel.accesses[instruction.access]);
      instruction.access = static_cast<int>(epilogue.accesses.size()) - 1;
      if (is_dot) sums = instruction.access;
    }
    epilogue.body.push_back(std::move(instruction));
  }
  epilogue.loops = kernel.loops;
  epilogue.accesses[sums] = {.map = {0, Dims(kernel.loops.size(), 0)}};
}

Epilogue::Epilogue(const Anatomy& anatomy, int64_t row_bytes, LaunchContext context)
    : sums_(anatomy.sums),
      starts_(anatomy.epilogue),
      batches_(NestOf(anatomy.epilogue, LoopRole::kParallel)),
      lines_(NestOf(anatomy.epilogue, LoopRole::kRow)),
      rows_(WithSumsStep(lines_, anatomy, row_bytes)),
      columns_(OnePanel(anatomy, row_bytes)),
      call_(anatomy.epilogue, rows_, columns_, {}, context.target, context.requests) {
  if (!lines_.empty()) lines_.pop_back();
}

PerAccess Epilogue::Starts(Buffers buffers, int64_t batch) const {
  PerAccess starts = starts_.Resolve(buffers);
  Advance(batches_, batch, absl::MakeSpan(starts));
  return starts;
}

// Rows are evenly spaced only within a line, such as one row of a padded image.
void Epilogue::Run(const PerAccess& starts, int64_t sums, Interval rows, Interval columns) const {
  PerAccess addresses(starts.size());
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t line = lines_.empty() ? 0 : row / rows_.extent;
    const int64_t along = row - line * rows_.extent;
    const int64_t count = std::min(rows.end - row, rows_.extent - along);
    for (size_t a = 0; a < starts.size(); ++a) {
      addresses[a] = starts[a] + along * rows_.steps[a] + columns.begin * columns_.steps[a];
    }
    Advance(lines_, line, absl::MakeSpan(addresses));
    addresses[sums_] = sums;
    call_(addresses.data(), count, columns.size());
    sums += count * rows_.steps[sums_];
    row += count;
  }
}

std::optional<PlainEpilogue> AsPlainEpilogue(const Kernel& kernel) {
  EpilogueMatcher matcher(kernel);
  PlainEpilogue plain{.result = kernel.body.back().access};
  if (matcher.ColumnStride(plain.result) != 1) return std::nullopt;
  if (IsOnBytes(kernel)) return MatchRequantization(matcher, plain);
  plain.ceiling = matcher.TakeBound(Prim::kMin);
  plain.floor = matcher.TakeBound(Prim::kMax);
  plain.late_bias = matcher.TakeLoad(Prim::kAdd, Spread::kByColumn);
  plain.residual = matcher.TakeLoad(Prim::kAdd, Spread::kByElement);
  plain.bias = matcher.TakeLoad(Prim::kAdd, Spread::kByColumn);
  return matcher.AtDot(DType::kF32) ? std::optional(plain) : std::nullopt;
}

}  // namespace kiln
