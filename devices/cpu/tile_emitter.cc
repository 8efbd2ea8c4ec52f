#include "devices/cpu/tile_emitter.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "devices/llvm/byte_math.h"

namespace kiln {
namespace {

constexpr int kMaxRows = 8;  // Each needs a general-purpose register for its address.
constexpr int kCacheLine = 64;
constexpr int kPanelLookAhead =
    1024;  // Bytes. Not every processor's own prefetcher keeps up with L2.
constexpr int kWord = sizeof(int64_t);

class TileEmitter {
 public:
  TileEmitter(const TileFamily& family, int rows, Code& code, Expr args)
      : family_(family),
        rows_(rows),
        lanes_(code.target().Lanes(family.dtype)),
        vector_bytes_(code.target().vector_bytes),
        code_(code),
        args_(args) {}

  void Emit() {
    for (int v = 0; v < family_.vectors; ++v) {
      starts_.emplace_back(code_.Number(family_.dtype, lanes_, 0));
    }
    if (family_.on_bytes && LowersLeftBytes(code_.target())) AddShortfalls();
    const Local prefetch(Arg(offsetof(TileArgs, prefetch)));
    code_.Repeat(Arg(offsetof(TileArgs, tiles)), [&](Expr tile) { EmitTile(tile, prefetch); });
  }

 private:
  Expr Word(Expr address) { return code_.Load(DType::kI64, kScalar, address); }
  Expr Arg(int offset) { return Word(args_ + offset); }
  Expr Vector(Expr address, int i, Expr mask = {}) {
    return code_.Load(family_.dtype, lanes_, address + i * vector_bytes_, mask);
  }

  void AddShortfalls() {
    const Expr steps = Arg(offsetof(TileArgs, segment_count)) * Arg(offsetof(TileArgs, depth));
    code_.Repeat(steps, [&](Expr k) {
      const Expr row = Arg(offsetof(TileArgs, panel)) + k * Arg(offsetof(TileArgs, panel_step));
      for (int v = 0; v < family_.vectors; ++v) {
        starts_[v].Set(AddShortfall(*starts_[v], Vector(row, v)));
      }
    });
  }

  void EmitTile(Expr tile, const Local& prefetch) {
    const int count = rows_ * family_.vectors;
    const auto memory = [&] {
      return Arg(offsetof(TileArgs, sums)) + tile * (count * vector_bytes_);
    };
    sums_.clear();
    for (int i = 0; i < count; ++i) sums_.emplace_back(*starts_[i % family_.vectors]);
    if (family_.dtype == DType::kF32) {
      PrefetchRows(offsetof(TileArgs, results), tile);
      PrefetchRows(offsetof(TileArgs, residuals), tile);
    }

    const Local panel(Arg(offsetof(TileArgs, panel)));
    code_.Repeat(Arg(offsetof(TileArgs, segment_count)), [&](Expr segment) {
      const Expr offset = Word(Arg(offsetof(TileArgs, segments)) + segment * kWord);
      const Expr table = Arg(offsetof(TileArgs, rows)) + tile * (rows_ * kWord);
      std::vector<Expr> rows(rows_);
      for (int row = 0; row < rows_; ++row) rows[row] = Word(table + row * kWord) + offset;
      EmitSegment(rows, panel, prefetch);
    });

    // Adding them last keeps a long sum from being one chain of roundings.
    IfSet(offsetof(TileArgs, resume), [&](Expr /*resume*/) {
      const Expr address = memory();
      for (int i = 0; i < count; ++i) sums_[i].Set(*sums_[i] + Vector(address, i));
    });
    if (family_.dtype == DType::kF32) return Finish(tile, memory());
    const auto store_sums = [&] {
      const Expr address = memory();
      for (int i = 0; i < count; ++i) code_.Store(*sums_[i], address + i * vector_bytes_);
    };
    if (!family_.on_bytes) return store_sums();
    const Expr results = Arg(offsetof(TileArgs, results));
    code_.If(Eq(results, 0), store_sums);
    code_.If(Ne(results, 0), [&] { Requantize(tile, results); });
  }

  void IfSet(int offset, absl::FunctionRef<void(Expr)> body) {
    const Expr arg = Arg(offset);
    code_.If(Ne(arg, 0), [&] { body(arg); });
  }

  Expr RowIn(Expr table, Expr tile, Term row) {
    return Word(table + (tile * rows_ + row) * kWord) + Arg(offsetof(TileArgs, column));
  }

  // They arrive while the sums are made.
  void PrefetchRows(int table_offset, Expr tile) {
    IfSet(table_offset, [&](Expr table) {
      code_.Repeat(code_.Int(rows_), [&](Expr row) {
        const Expr address = RowIn(table, tile, row);
        for (int at = 0; at < family_.vectors * vector_bytes_; at += kCacheLine) {
          code_.Prefetch(address + at, Code::Cache::kL1);
        }
      });
    });
  }

  void UpdateRow(int row, absl::FunctionRef<Expr(Expr sum, int v)> update) {
    for (int v = 0; v < family_.vectors; ++v) {
      const Local& sum = sums_[row * family_.vectors + v];
      sum.Set(update(*sum, v));
    }
  }

  std::vector<Expr> ColumnMasks() {
    std::vector<Expr> masks(family_.vectors);
    for (int v = 0; v < family_.vectors && code_.target().cheap_masked_stores; ++v) {
      const Expr left = (family_.vectors - v) * lanes_ - Arg(offsetof(TileArgs, spare_columns));
      masks[v] = code_.Iota(DType::kI32, lanes_) < Cast(left, DType::kI32);
    }
    return masks;
  }

  Expr SplatAt(Expr address) { return Splat(code_.Load(DType::kF32, kScalar, address), lanes_); }

  void Requantize(Expr tile, Expr results) {
    const std::vector<Expr> masks = ColumnMasks();
    const Expr offset = SplatAt(Arg(offsetof(TileArgs, offset)));
    const Expr floor = SplatAt(Arg(offsetof(TileArgs, floor)));
    const Expr ceiling = SplatAt(Arg(offsetof(TileArgs, ceiling)));
    const Expr scales = Arg(offsetof(TileArgs, scales));
    std::vector<Expr> rows(rows_);
    for (int row = 0; row < rows_; ++row) rows[row] = RowIn(results, tile, row);
    for (int v = 0; v < family_.vectors; ++v) {
      const Local scale(SplatAt(scales));
      code_.If(Eq(Arg(offsetof(TileArgs, has_one_scale)), 0), [&] {
        scale.Set(code_.Load(DType::kF32, lanes_, scales + v * vector_bytes_, masks[v]));
      });
      const Expr bias = Vector(Arg(offsetof(TileArgs, bias)), v, masks[v]);
      for (int row = 0; row < rows_; ++row) {
        const Expr sum = Cast(*sums_[row * family_.vectors + v] + bias, DType::kF32);
        const Expr code = Clamp(Fma(sum, *scale, offset), floor, ceiling);
        code_.Store(Cast(Reinterpret(code, DType::kI32), DType::kU8), rows[row] + v * lanes_,
                    masks[v]);
      }
    }
  }

  void Finish(Expr tile, Expr memory) {
    const std::vector<Expr> masks = ColumnMasks();
    const auto add_bias = [&](Expr address) {
      std::vector<Expr> bias(family_.vectors);
      for (int v = 0; v < family_.vectors; ++v) bias[v] = Vector(address, v, masks[v]);
      for (int row = 0; row < rows_; ++row) {
        UpdateRow(row, [&](Expr sum, int v) { return sum + bias[v]; });
      }
    };
    IfSet(offsetof(TileArgs, bias), add_bias);
    IfSet(offsetof(TileArgs, residuals), [&](Expr table) {
      for (int row = 0; row < rows_; ++row) {
        const Expr address = RowIn(table, tile, row);
        UpdateRow(row, [&](Expr sum, int v) { return sum + Vector(address, v, masks[v]); });
      }
    });
    IfSet(offsetof(TileArgs, late_bias), add_bias);
    for (const auto& [offset, prim] : {std::pair(offsetof(TileArgs, floor), Prim::kMax),
                                       std::pair(offsetof(TileArgs, ceiling), Prim::kMin)}) {
      IfSet(static_cast<int>(offset), [&](Expr address) {
        const Expr bound = SplatAt(address);
        for (const Local& sum : sums_) sum.Set(Native(prim, bound, *sum));
      });
    }
    std::vector<Local> rows;
    for (int row = 0; row < rows_; ++row) {
      rows.emplace_back(memory + row * family_.vectors * vector_bytes_);
    }
    IfSet(offsetof(TileArgs, results), [&](Expr table) {
      for (int row = 0; row < rows_; ++row) rows[row].Set(RowIn(table, tile, row));
    });
    for (int i = 0; i < sums_.size(); ++i) {
      const int v = i % family_.vectors;
      code_.Store(*sums_[i], *rows[i / family_.vectors] + v * vector_bytes_, masks[v]);
    }
  }

  void EmitSegment(const std::vector<Expr>& rows, const Local& panel, const Local& prefetch) {
    const bool unit = family_.unit_steps;
    const Expr left_step =
        unit ? code_.Int(SizeOf(family_.dtype)) : Arg(offsetof(TileArgs, left_step));
    const Expr panel_step = unit ? code_.Int(int64_t{family_.vectors} * vector_bytes_)
                                 : Arg(offsetof(TileArgs, panel_step));
    const Expr prefetch_step = Arg(offsetof(TileArgs, prefetch_step));
    const Local along(code_.Int(0));
    const Local remaining(Arg(offsetof(TileArgs, depth)));
    const auto emit_loop = [&](int unroll) {
      code_.While([&] { return *remaining >= unroll; },
                  [&] {
                    for (int k = 0; k < unroll; ++k) {
                      code_.Prefetch(*prefetch, Code::Cache::kL2);
                      prefetch.Set(*prefetch + prefetch_step);
                      EmitStep(rows, *along, left_step * k, *panel + panel_step * k);
                    }
                    along.Set(*along + left_step * unroll);
                    panel.Set(*panel + panel_step * unroll);
                    remaining.Set(*remaining - unroll);
                  });
    };
    if (IsBoundByArithmetic()) emit_loop(/*unroll=*/2);
    emit_loop(/*unroll=*/1);
  }

  // Such tiles do most of the work, and have load ports to spare.
  bool IsBoundByArithmetic() const {
    return family_.unit_steps && rows_ >= TileRows(code_.target(), family_.vectors) - 1;
  }

  // Adds one outer product.
  void EmitStep(const std::vector<Expr>& rows, Expr along, Expr ahead, Expr panel) {
    for (int at = 0; IsBoundByArithmetic() && at + kCacheLine <= family_.vectors * vector_bytes_;
         at += kCacheLine) {
      code_.Prefetch(panel + (kPanelLookAhead + at), Code::Cache::kL1);
    }
    const bool on_bytes = family_.on_bytes;
    for (int part = 0; part < (on_bytes ? QuadParts(code_.target()) : 1); ++part) {
      std::vector<Expr> weights(family_.vectors);
      for (int v = 0; v < family_.vectors; ++v) {
        weights[v] = on_bytes ? RightPart(Vector(panel, v), part) : Vector(panel, v);
      }
      for (int row = 0; row < rows_; ++row) {
        Expr x = Splat(code_.Load(family_.dtype, kScalar, rows[row] + along + ahead), lanes_);
        if (on_bytes) x = LeftPart(x, part);
        UpdateRow(row, [&](Expr sum, int v) {
          return on_bytes ? AddProducts(sum, x, weights[v]) : Fma(x, weights[v], sum);
        });
      }
    }
  }

  const TileFamily& family_;
  const int rows_;
  const int lanes_;
  const int vector_bytes_;
  Code& code_;
  const Expr args_;
  std::vector<Local> starts_;  // Of the sums of any row.
  std::vector<Local> sums_;
};

}  // namespace

std::string TileFamily::Key() const {
  return absl::StrCat("tile ", ShortName(dtype), " vectors=", vectors, unit_steps ? " unit" : "",
                      on_bytes ? " bytes" : "");
}

int TileRows(const Target& target, int vectors) {
  // Besides the sums: a row of the panel, and one broadcast element of the left side.
  return std::min(kMaxRows, (target.vector_registers - vectors - 1) / vectors);
}

int64_t PanelWidth(const Target& target, DType dtype, int64_t columns) {
  const int64_t lanes = target.Lanes(dtype);
  int64_t best = lanes;
  double least = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= target.vector_registers / 6; ++vectors) {
    // Wider panels need fewer loads for each FMA, but may have more padding. The panel's loads come
    // from further away.
    const double loads_per_fma = 1.0 / vectors + 1.6 / TileRows(target, vectors);
    const double cost =
        static_cast<double>(RoundUp(columns, vectors * lanes)) * (2 + loads_per_fma);
    if (cost < least) best = vectors * lanes;
    least = std::min(least, cost);
  }
  return best;
}

void EmitTile(const TileFamily& family, int rows, Code& code) {
  code.Function(
      absl::StrCat("tile_", family.on_bytes ? "u8" : ShortName(family.dtype), "_", rows, "x",
                   family.vectors),
      1, [&](absl::Span<const Expr> args) { TileEmitter(family, rows, code, args[0]).Emit(); });
}

}  // namespace kiln
