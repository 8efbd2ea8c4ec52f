// Every kernel has the same outline, written once for whole vectors and once for the masked rest:
//
//     for each row
//       for each vector of columns
//         [ combine the anchor's operand over the reduced loops ]
//         compute the rest of the body, and store
//
// A reduction along memory would have to gather if each lane were a column. It instead reduces one
// column at a time across the lanes, and collects a vector of totals for the rest of the body.
#include "devices/cpu/loop_emitter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "devices/llvm/elementwise.h"

namespace kiln {
namespace {

constexpr int kWord = sizeof(int64_t);

size_t IndexCount(const Instruction& instruction) {
  return instruction.operands.size() - (instruction.prim == Prim::kScatter ? 1 : 0);
}

class LoopEmitter {
 public:
  LoopEmitter(const LoopFamily& family, Code& code)
      : family_(family), body_(family.body), lanes_(family.lanes), code_(code) {
    uses_.resize(body_.size());
    for (const Instruction& instruction : body_) {
      for (int operand : instruction.operands) ++uses_[operand];
      const bool moves =
          instruction.access >= 0 && family.lane_steps[instruction.access] != LaneStep::kNone;
      varies_by_lane_.push_back(
          moves || instruction.prim == Prim::kReduce ||
          std::ranges::any_of(instruction.operands, [&](int i) { return varies_by_lane_[i]; }));
    }
  }

  void Emit(Expr addresses, Expr layout, Expr rows, Expr columns) {
    ReadArguments(addresses, layout);
    columns_ = columns;
    family_.taps.empty() ? EmitRowByRow(rows) : EmitColumnByColumn(rows);
  }

 private:
  // The run-time description of an access.
  struct Walk {
    const Instruction* instruction = nullptr;
    Expr start;
    Expr row_step;
    Expr column_step;
    std::vector<Expr> reduced_steps;
    std::vector<std::pair<Expr, Expr>> indexed;  // The last index, and the step.
  };

  // A point in the loop nest, and the values computed there.
  struct Point {
    Expr row;     // Unset while what is the same for each row is being loaded.
    Expr column;  // Of the first lane.
    Expr mask;    // Unset if all lanes are in use.
    std::vector<Expr> reduced;
    bool across_reduced = false;  // Whether lanes run along the last reduced loop.
    int tap = -1;
    absl::flat_hash_map<int, Expr> values;

    Point Inside(Expr counter) const {
      Point inner{row, column, mask, reduced, across_reduced};
      inner.reduced.push_back(counter);
      return inner;
    }
  };

  void ReadArguments(Expr addresses, Expr layout) {
    walks_.resize(family_.lane_steps.size());
    for (const Instruction& instruction : body_) {
      if (instruction.access >= 0) walks_[instruction.access].instruction = &instruction;
    }
    int read = 0;
    const auto next = [&] { return code_.Load(DType::kI64, kScalar, layout + kWord * read++); };
    for (int i = 0; i < family_.reduced_loops; ++i) reduced_extents_.push_back(next());
    for (int a = 0; a < walks_.size(); ++a) {
      Walk& walk = walks_[a];
      walk.start = code_.Load(DType::kI64, kScalar, addresses + kWord * a);
      walk.row_step = next();
      walk.column_step = next();
      for (int i = 0; i < family_.reduced_loops; ++i) walk.reduced_steps.push_back(next());
      for (size_t i = 0; i < IndexCount(*walk.instruction); ++i) {
        const Expr last = next();
        walk.indexed.emplace_back(last, next());
      }
    }
  }

  // Loops.

  // Calls `body` with the first index and the mask of each vector in [0, count).
  void ForEachVector(Expr count, absl::FunctionRef<void(Expr, Expr)> body) {
    if (lanes_ == 1) return code_.Repeat(count, [&](Expr i) { body(i, {}); });
    const Expr whole = count & -lanes_;
    const Local first(code_.Int(0));
    code_.While([&] { return *first < whole; },
                [&] {
                  body(*first, {});
                  first.Set(*first + lanes_);
                });
    code_.If(whole < count, [&] {
      body(whole, code_.Iota(DType::kI32, lanes_) < Cast(count - whole, DType::kI32));
    });
  }

  void EmitRowByRow(Expr rows) {
    code_.Repeat(rows, [&](Expr row) {
      ForEachVector(columns_, [&](Expr column, Expr mask) { EmitResults({row, column, mask}); });
    });
  }

  void EmitColumnByColumn(Expr rows) {
    const std::vector<bool> reduced = ReducedAccesses(body_);
    ForEachVector(columns_, [&](Expr column, Expr mask) {
      kept_.clear();
      const auto keep = [&](Point at) {
        for (int a = 0; a < walks_.size(); ++a) {
          const Instruction& load = *walks_[a].instruction;
          if (!family_.same_for_each_row[a] || reduced[a] != (at.tap >= 0)) continue;
          if (load.prim == Prim::kGather && load.operands.empty())
            kept_[{a, at.tap}] = Load(load, at);
        }
      };
      keep({{}, column, mask});
      ForEachTap({{}, column, mask}, keep);
      code_.Repeat(rows, [&](Expr row) { EmitResults({row, column, mask}); });
    });
  }

  void ForEachTap(const Point& at, absl::FunctionRef<void(Point)> body) {
    Dims index(family_.taps.size(), 0);
    int tap = 0;
    do {
      Point inner{at.row, at.column, at.mask, {}, false, tap++};
      for (int64_t i : index) inner.reduced.push_back(code_.Int(i));
      body(std::move(inner));
    } while (NextIndex(family_.taps, index));
  }

  // Opens the reduced loops that `at` is not yet inside.
  void ForEachReduced(Point at, absl::FunctionRef<void(Point)> body) {
    if (!family_.taps.empty()) return ForEachTap(at, body);
    const size_t depth = at.reduced.size();
    if (depth == reduced_extents_.size()) return body(std::move(at));
    if (at.across_reduced && depth + 1 == reduced_extents_.size()) {
      return ForEachVector(reduced_extents_[depth], [&](Expr first, Expr mask) {
        at.mask = mask;
        body(at.Inside(first));
      });
    }
    code_.Repeat(reduced_extents_[depth], [&](Expr i) { ForEachReduced(at.Inside(i), body); });
  }

  // Reductions.

  Expr Combine(const Instruction& instruction, Expr a, Expr b) {
    return EmitElementwise(instruction.combiner, instruction.dtype, {a, b});
  }

  // Calls `each` after every step, with the running total in `at`. Returns the last total.
  Expr Accumulate(const Instruction& anchor, Point outside,
                  absl::FunctionRef<void(Point& at, Expr total)> each) {
    int64_t identity = 0;
    const Tensor scalar = IdentityOf(anchor.combiner, anchor.dtype);
    std::memcpy(&identity, scalar.data(), scalar.bytes());
    const Local total(code_.Bits(anchor.dtype, lanes_, identity));
    ForEachReduced(std::move(outside), [&](Point at) {
      const int term = anchor.operands[0];
      const Expr next = anchor.combiner == Prim::kAdd && IsFusableProduct(term)
                            ? Fma(Factor(term, 0, at), Factor(term, 1, at), *total)
                            : Combine(anchor, *total, Evaluate(term, at));
      total.Set(at.across_reduced && at.mask.is_set() ? Select(at.mask, next, *total) : next);
      each(at, next);
    });
    return *total;
  }

  Expr Reduce(const Instruction& anchor, const Point& at) {
    const auto nothing = [](Point&, Expr) {};
    if (!family_.reduces_across_lanes)
      return Accumulate(anchor, {at.row, at.column, at.mask}, nothing);

    const int size = SizeOf(anchor.dtype);
    const Expr totals = code_.StackAddress(lanes_ * size);
    code_.Store(code_.Bits(anchor.dtype, lanes_, 0), totals);
    code_.Repeat(Native(Prim::kMin, columns_ - at.column, lanes_), [&](Expr lane) {
      Expr total = Accumulate(anchor, {at.row, at.column + lane, {}, {}, true}, nothing);
      for (int half = lanes_ / 2; half > 0; half /= 2) {
        total = Combine(anchor, LanesOf(total, 0, half), LanesOf(total, half, half));
      }
      code_.Store(FirstLane(total), totals + lane * size);
    });
    return code_.Load(anchor.dtype, lanes_, totals);
  }

  // The body.

  void EmitResults(Point at) {
    const Instruction* anchor = FindAnchor(body_);
    if (anchor == nullptr || anchor->prim != Prim::kScan) return Store(at);
    Accumulate(*anchor, std::move(at), [&](Point& step, Expr total) {
      step.values[anchor - body_.data()] = total;
      Store(step);
    });
  }

  Expr Evaluate(int index, Point& at) {
    if (const auto it = at.values.find(index); it != at.values.end()) return it->second;
    const Expr value = Compute(body_[index], at);
    return at.values[index] = value;
  }

  Expr Compute(const Instruction& instruction, Point& at) {
    switch (instruction.prim) {
      case Prim::kConstant:
        return code_.Bits(instruction.dtype, lanes_, instruction.bits);
      case Prim::kIota:
        return Cast(AcrossLanes(instruction, at, Address(instruction, at)), instruction.dtype);
      case Prim::kGather:
        if (const auto it = kept_.find({instruction.access, at.tap}); it != kept_.end()) {
          return it->second;
        }
        return Load(instruction, at);
      case Prim::kReduce:
        return Reduce(instruction, at);
      case Prim::kAdd:
      case Prim::kSub:
        if (const Expr fused = FusedSum(instruction, at); fused.is_set()) return fused;
        [[fallthrough]];
      default:
        std::vector<Expr> operands;
        for (int operand : instruction.operands) operands.push_back(Evaluate(operand, at));
        if (InfoOf(instruction.prim).commutative &&
            body_[instruction.operands[1]].prim == Prim::kConstant) {
          std::swap(operands[0], operands[1]);
        }
        return EmitElementwise(instruction.prim, instruction.dtype, operands);
    }
  }

  // A product that has another reader must round, or the two would see different values.
  bool IsFusableProduct(int index) const {
    const Instruction& product = body_[index];
    return product.prim == Prim::kMul && uses_[index] == 1 && !IsHalf(product.dtype);
  }

  Expr Factor(int product, int i, Point& at) { return Evaluate(body_[product].operands[i], at); }

  // An FMA, if just one side is a product. With two, only one would be rounded, and a * a - b * b
  // could be negative for equal a and b.
  Expr FusedSum(const Instruction& sum, Point& at) {
    const bool on_left = body_[sum.operands[0]].prim == Prim::kMul;
    const int product = sum.operands[on_left ? 0 : 1];
    const int other = sum.operands[on_left ? 1 : 0];
    if (!IsFusableProduct(product) || body_[other].prim == Prim::kMul) return {};
    const Expr a = Factor(product, 0, at);
    const Expr b = Factor(product, 1, at);
    const Expr c = Evaluate(other, at);
    if (sum.prim == Prim::kAdd) return Fma(a, b, c);
    return on_left ? Fma(a, b, -c) : Fma(-a, b, c);
  }

  // Memory.

  Expr LaneStride(const Instruction& instruction, const Point& at) {
    const Walk& walk = walks_[instruction.access];
    switch (family_.lane_steps[instruction.access]) {
      case LaneStep::kNone:
        return code_.Int(0);
      case LaneStep::kElement:
        return code_.Int(instruction.prim == Prim::kIota ? 1 : SizeOf(instruction.dtype));
      default:
        return at.across_reduced ? walk.reduced_steps.back() : walk.column_step;
    }
  }

  // The first lane's address, or a vector of them if the indices differ between lanes. Terms come
  // in the order in which they change, so that LLVM can hoist the sum of the slow ones.
  Expr Address(const Instruction& instruction, Point& at) {
    const Walk& walk = walks_[instruction.access];
    const bool rows_change_last = !family_.taps.empty();
    const Expr row_offset = at.row.is_set() ? at.row * walk.row_step : code_.Int(0);
    const Expr lane_stride = LaneStride(instruction, at);
    Expr address = rows_change_last ? walk.start : walk.start + row_offset;
    address = address + at.column * (at.across_reduced ? walk.column_step : lane_stride);
    for (size_t i = 0; i < at.reduced.size(); ++i) {
      const bool is_lane = at.across_reduced && i + 1 == at.reduced.size();
      address = address + at.reduced[i] * (is_lane ? lane_stride : walk.reduced_steps[i]);
    }
    if (rows_change_last) address = address + row_offset;

    const size_t first_index = instruction.operands.size() - walk.indexed.size();
    for (size_t i = 0; i < walk.indexed.size(); ++i) {
      const int operand = instruction.operands[first_index + i];
      Expr index = Evaluate(operand, at);
      if (lanes_ == 1 || !varies_by_lane_[operand]) index = FirstLane(index);
      const auto [last, step] = walk.indexed[i];
      address = address + Clamp(Cast(index, DType::kI64), 0, last) * step;
    }
    return address;
  }

  Expr AcrossLanes(const Instruction& instruction, const Point& at, Expr first) {
    return code_.Iota(DType::kI64, lanes_) * LaneStride(instruction, at) + first;
  }

  // The address to give Code::Load and Code::Store for a vector.
  Expr VectorAddress(const Instruction& instruction, const Point& at, Expr address) {
    const bool adjacent =
        lanes_ == 1 || family_.lane_steps[instruction.access] == LaneStep::kElement;
    return adjacent && address.lanes == kScalar ? address : AcrossLanes(instruction, at, address);
  }

  Expr Load(const Instruction& load, Point& at) {
    const Expr address = Address(load, at);
    if (address.lanes == kScalar && family_.lane_steps[load.access] == LaneStep::kNone) {
      return Splat(code_.Load(load.dtype, kScalar, address), lanes_);
    }
    return code_.Load(load.dtype, lanes_, VectorAddress(load, at, address), at.mask);
  }

  void Store(Point& at) {
    const Instruction& store = body_.back();
    Expr value = Evaluate(store.operands[0], at);
    const Expr address = VectorAddress(store, at, Address(store, at));
    if (store.combiner != Prim::kSecond) {
      value = Combine(store, code_.Load(store.dtype, lanes_, address, at.mask), value);
    }
    code_.Store(value, address, at.mask);
  }

  const LoopFamily& family_;
  const Body& body_;
  const int lanes_;
  Code& code_;
  std::vector<int> uses_;             // Of each instruction.
  std::vector<bool> varies_by_lane_;  // Of each instruction.
  Expr columns_;
  std::vector<Expr> reduced_extents_;
  std::vector<Walk> walks_;
  absl::flat_hash_map<std::pair<int, int>, Expr> kept_;  // By access and tap.
};

}  // namespace

std::string LoopFamily::Key() const {
  const auto digit = [](std::string* out, auto value) {
    absl::StrAppend(out, static_cast<int>(value));
  };
  return absl::StrCat("loop lanes=", lanes, " steps=", absl::StrJoin(lane_steps, "", digit),
                      " reduced=", reduced_loops, reduces_across_lanes ? " across" : "",
                      " taps=", Print(taps), absl::StrJoin(same_for_each_row, "", digit), "\n",
                      Print(body));
}

void EmitLoopKernel(const LoopFamily& family, Code& code) {
  code.Function("loop", 4, [&](absl::Span<const Expr> args) {
    LoopEmitter(family, code).Emit(args[0], args[1], args[2], args[3]);
  });
}

std::vector<bool> ReducedAccesses(const Body& body) {
  std::vector<bool> inside(body.size());
  std::vector<bool> accesses(
      std::ranges::count_if(body, [](auto& each) { return each.access >= 0; }));
  const Instruction* anchor = FindAnchor(body);
  for (size_t i = body.size(); i-- > 0;) {
    if (!inside[i] && &body[i] != anchor) continue;
    for (int operand : body[i].operands) inside[operand] = true;
    if (body[i].access >= 0) accesses[body[i].access] = true;
  }
  return accesses;
}

}  // namespace kiln
