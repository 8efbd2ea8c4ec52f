// The optimisers. Each is one formula and one row, from which up to four ops are made: Apply,
// SparseApply, ResourceApply and ResourceSparseApply.
#include <deque>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/ops/optimizer_step.h"
#include "compiler/ops/pointwise.h"

namespace kiln {
namespace {

using Step = OptimizerStep;

// Moves an exponential average towards `sample`.
void Average(Value& average, Value sample, Value decay) {
  average = average + (sample - average) * (1 - decay);
}

// Brings `x` closer to zero by `amount`, and no further than to it.
Value Shrink(Value x, Value amount) {
  return Select(amount > 0, Sign(x) * Max(Abs(x) - amount, 0), x);
}

void Descend(Step& s, Value change) { s["var"] = s["var"] - change; }

void GradientDescent(Step& s) { Descend(s, s["delta"] * s["alpha"]); }

void ProximalStep(Step& s, Value grad, Value rate) {
  s["var"] = Shrink(s["var"] - grad * rate, rate * s["l1"]) / (1 + s["l2"] * rate);
}

void ProximalGradientDescent(Step& s) {
  // The gradient is `delta` in the dense ops and `grad` in the sparse ones.
  ProximalStep(s, s.values().back(), s["alpha"]);
}

void Momentum(Step& s) {
  const Value accum = s["accum"] = s["accum"] * s["momentum"] + s["grad"];
  Descend(s, s.Bool("use_nesterov") ? s["grad"] * s["lr"] + accum * s["momentum"] * s["lr"]
                                    : accum * s["lr"]);
}

void KerasMomentum(Step& s) {
  const auto advance = [&](Value velocity) {
    return velocity * s["momentum"] - s["grad"] * s["lr"];
  };
  const Value velocity = s["accum"] = advance(s["accum"]);
  s["var"] = s["var"] + (s.Bool("use_nesterov") ? advance(velocity) : velocity);
}

Value AccumulateSquares(Step& s) {
  const bool frozen = s.HasAttr("update_slots") && !s.Bool("update_slots");
  return frozen ? s["accum"] : s["accum"] = s["accum"] + Square(s["grad"]);
}

void Adagrad(Step& s) { Descend(s, s["grad"] * s["lr"] / Sqrt(AccumulateSquares(s))); }

void AdagradV2(Step& s) {
  Descend(s, s["grad"] * s["lr"] / (Sqrt(AccumulateSquares(s)) + s["epsilon"]));
}

void ProximalAdagrad(Step& s) { ProximalStep(s, s["grad"], s["lr"] / Sqrt(AccumulateSquares(s))); }

void AdagradDA(Step& s) {
  Value& sum = s["gradient_accumulator"];
  Value& squares = s["gradient_squared_accumulator"];
  sum = sum + s["grad"];
  squares = squares + Square(s["grad"]);
  const Value steps = s["global_step"];
  s["var"] =
      -s["lr"] * Shrink(sum, steps * s["l1"]) / (s["l2"] * (steps * s["lr"]) + Sqrt(squares));
}

void Adadelta(Step& s) {
  const Value rho = s["rho"];
  s["accum"] = s["accum"] * rho + Square(s["grad"]) * (1 - rho);
  const Value update =
      Sqrt(s["accum_update"] + s["epsilon"]) / Sqrt(s["accum"] + s["epsilon"]) * s["grad"];
  s["accum_update"] = s["accum_update"] * rho + Square(update) * (1 - rho);
  Descend(s, update * s["lr"]);
}

void RmsStep(Step& s, Value variance) {
  s["mom"] = s["mom"] * s["momentum"] + s["grad"] * s["lr"] / Sqrt(variance + s["epsilon"]);
  Descend(s, s["mom"]);
}

void RmsProp(Step& s) {
  Average(s["ms"], Square(s["grad"]), s["rho"]);
  RmsStep(s, s["ms"]);
}

void CenteredRmsProp(Step& s) {
  Average(s["ms"], Square(s["grad"]), s["rho"]);
  Average(s["mg"], s["grad"], s["rho"]);
  RmsStep(s, s["ms"] - Square(s["mg"]));
}

// Updates both moments, and returns the learning rate with their bias corrected.
Value AdamMoments(Step& s) {
  Average(s["m"], s["grad"], s["beta1"]);
  Average(s["v"], Square(s["grad"]), s["beta2"]);
  return s["lr"] * Sqrt(1 - s["beta2_power"]) / (1 - s["beta1_power"]);
}

void Adam(Step& s) {
  const Value rate = AdamMoments(s);
  const Value m =
      s.Bool("use_nesterov") ? s["grad"] * (1 - s["beta1"]) + s["beta1"] * s["m"] : s["m"];
  Descend(s, m * rate / (Sqrt(s["v"]) + s["epsilon"]));
}

void AdamWithAmsgrad(Step& s) {
  const Value rate = AdamMoments(s);
  s["vhat"] = Max(s["vhat"], s["v"]);
  Descend(s, s["m"] * rate / (Sqrt(s["vhat"]) + s["epsilon"]));
}

void AdaMax(Step& s) {
  Average(s["m"], s["grad"], s["beta1"]);
  s["v"] = Max(s["beta2"] * s["v"], Abs(s["grad"]));
  Descend(s, s["lr"] / (1 - s["beta1_power"]) * (s["m"] / (s["v"] + s["epsilon"])));
}

// Follow the regularised leader. `linear` and the terms beside it may be kept multiplied by lr.
void FtrlStep(Step& s, Value linear_grad) {
  const bool scaled = s.Bool("multiply_linear_by_lr");
  const auto times_lr = [&](Value x) { return scaled ? x * s["lr"] : x; };
  const auto over_lr = [&](Value x) { return scaled ? x : x / s["lr"]; };
  const auto power = [&](Value x) {
    return s.takes_roots() ? Sqrt(x) : Binary(Prim::kPow, x, -s["lr_power"]);
  };
  const Value before = power(s["accum"]);
  const Value after = power(AccumulateSquares(s));
  const Value linear = s["linear"] =
      s["linear"] + (times_lr(linear_grad) - over_lr(after - before) * s["var"]);
  const Value l1 = times_lr(s["l1"]);
  const Value quadratic = over_lr(after) + times_lr(2 * s["l2"]);
  s["var"] = Select(Abs(linear) > l1, (l1 * Sign(linear) - linear) / quadratic, 0);
}

void Ftrl(Step& s) { FtrlStep(s, s["grad"]); }
void FtrlV2(Step& s) { FtrlStep(s, s["grad"] + 2 * s["l2_shrinkage"] * s["var"]); }

// 1 where the gradient agrees with its average and -1 where it does not, times the decay.
Value Agreement(Step& s) {
  s["m"] = s["m"] * s["beta"] + s["grad"] * (1 - s["beta"]);
  return s["sign_decay"] * Sign(s["grad"]) * Sign(s["m"]);
}

void AddSign(Step& s) { Descend(s, s["lr"] * (s["alpha"] + Agreement(s)) * s["grad"]); }
void PowerSign(Step& s) { Descend(s, s["lr"] * Exp(s["logbase"] * Agreement(s)) * s["grad"]); }

template <void (*kRule)(Step&)>
absl::Status Apply(HostContext& op) {
  return RunOptimizerStep(op, kRule);
}

// For the optimisers whose rate and penalties TensorFlow checks.
template <void (*kRule)(Step&)>
absl::Status ApplyChecked(HostContext& op) {
  const bool may_stand_still =
      op.HasAttr("multiply_linear_by_lr") && op.Bool("multiply_linear_by_lr");
  for (const absl::string_view name : {"lr", "l1", "l2", "l2_shrinkage", "lr_power"}) {
    if (op.Inputs(name).empty()) continue;
    KILN_ASSIGN_OR_RETURN(const Tensor scalar, op.OnHost(op.Inputs(name)[0]));
    const double x = scalar.DoubleAt(0);
    if (name == "lr_power") {
      if (!(x <= 0)) return Invalid("expected lr_power to be at most 0, got %g", x);
    } else if (name == "lr" && !may_stand_still) {
      if (!(x > 0)) return Invalid("expected lr to be positive, got %g", x);
    } else if (!(x >= 0)) {
      return Invalid("expected %s to be at least 0, got %g", name, x);
    }
  }
  return RunOptimizerStep(op, kRule);
}

// TensorFlow checks only the sparse forms.
template <void (*kRule)(Step&)>
absl::Status ApplyFtrl(HostContext& op) {
  return op.Inputs("indices").empty() ? Apply<kRule>(op) : ApplyChecked<kRule>(op);
}

enum Forms : uint8_t { kDenseOnly = 0, kAlsoSparse = 1 << 0, kResourceOnly = 1 << 1 };

struct Optimizer {
  const char* name;
  const char* variables;
  const char* inputs;  // Scalars, and the gradient.
  absl::Status (*run)(HostContext& op);
  int forms = kAlsoSparse;
  const char* attrs = "";
};

constexpr char kNesterov[] = "use_nesterov: bool = false";
constexpr char kUpdateSlots[] = "update_slots: bool = true";
constexpr char kScaledLinear[] = "multiply_linear_by_lr: bool = false";
constexpr char kAdamInputs[] = "beta1_power beta2_power lr beta1 beta2 epsilon grad";
constexpr char kRmsInputs[] = "lr rho momentum epsilon grad";

constexpr Optimizer kOptimizers[] = {
    {"GradientDescent", "var", "alpha delta", Apply<GradientDescent>, kDenseOnly},
    {"ProximalGradientDescent", "var", "alpha l1 l2 delta", Apply<ProximalGradientDescent>},
    {"Momentum", "var accum", "lr grad momentum", Apply<Momentum>, kAlsoSparse, kNesterov},
    {"KerasMomentum", "var accum", "lr grad momentum", Apply<KerasMomentum>,
     kAlsoSparse | kResourceOnly, kNesterov},
    {"Adagrad", "var accum", "lr grad", Apply<Adagrad>, kAlsoSparse, kUpdateSlots},
    {"AdagradV2", "var accum", "lr epsilon grad", Apply<AdagradV2>, kAlsoSparse, kUpdateSlots},
    {"ProximalAdagrad", "var accum", "lr l1 l2 grad", ApplyChecked<ProximalAdagrad>},
    {"AdagradDA", "var gradient_accumulator gradient_squared_accumulator",
     "grad lr l1 l2 global_step", Apply<AdagradDA>},
    {"Adadelta", "var accum accum_update", "lr rho epsilon grad", Apply<Adadelta>},
    {"RMSProp", "var ms mom", kRmsInputs, Apply<RmsProp>},
    {"CenteredRMSProp", "var mg ms mom", kRmsInputs, Apply<CenteredRmsProp>},
    {"Adam", "var m v", kAdamInputs, Apply<Adam>, kDenseOnly, kNesterov},
    {"AdamWithAmsgrad", "var m v vhat", kAdamInputs, Apply<AdamWithAmsgrad>, kResourceOnly},
    {"AdaMax", "var m v", "beta1_power lr beta1 beta2 epsilon grad", Apply<AdaMax>, kDenseOnly},
    {"Ftrl", "var accum linear", "grad lr l1 l2 lr_power", ApplyFtrl<Ftrl>, kAlsoSparse,
     kScaledLinear},
    {"FtrlV2", "var accum linear", "grad lr l1 l2 l2_shrinkage lr_power", ApplyFtrl<FtrlV2>,
     kAlsoSparse, kScaledLinear},
    {"AddSign", "var m", "lr alpha sign_decay beta grad", Apply<AddSign>, kDenseOnly},
    {"PowerSign", "var m", "lr logbase sign_decay beta grad", Apply<PowerSign>, kDenseOnly},
};

std::string ArgsOf(const Optimizer& optimizer, bool resource, bool sparse) {
  std::vector<std::string> args;
  for (const absl::string_view name : absl::StrSplit(optimizer.variables, ' ')) {
    args.push_back(resource ? absl::StrCat(name, ": resource") : absl::StrCat("ref ", name, ": T"));
  }
  for (const absl::string_view name : absl::StrSplit(optimizer.inputs, ' ')) {
    if (name == "grad" || name == "delta") {
      args.push_back(sparse ? "grad: T, indices: Tindices rank 1" : absl::StrCat(name, ": T"));
    } else {
      args.push_back(absl::StrCat(name, name == "global_step" ? ": int64" : ": T", " rank 0"));
    }
  }
  return absl::StrCat(absl::StrJoin(args, ", "), resource ? " ->" : " -> ref out: T");
}

class OptimizerTable {
 public:
  OptimizerTable() {
    for (const Optimizer& optimizer : kOptimizers) {
      for (const bool resource : {false, true}) {
        if (!resource && (optimizer.forms & kResourceOnly) != 0) continue;
        Add(optimizer, resource, /*sparse=*/false);
        if ((optimizer.forms & kAlsoSparse) != 0) Add(optimizer, resource, /*sparse=*/true);
      }
    }
  }

  OpTable rows() const { return rows_; }

 private:
  void Add(const Optimizer& optimizer, bool resource, bool sparse) {
    rows_.push_back(
        {Keep(absl::StrCat(resource ? "Resource" : "", sparse ? "Sparse" : "", "Apply",
                           optimizer.name)),
         Keep(ArgsOf(optimizer, resource, sparse)),
         Keep(absl::StrCat("T: {floats}; ", sparse ? "Tindices: {index}; " : "", optimizer.attrs)),
         optimizer.run, sparse ? kStateful : kStateful | kLeavesOnDevice});
  }

  const char* Keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

  std::deque<std::string> texts_;
  std::vector<OpDef> rows_;
};

}  // namespace

OpTable OptimizerOps() {
  static const auto* const kTable = new OptimizerTable;
  return kTable->rows();
}

}  // namespace kiln
