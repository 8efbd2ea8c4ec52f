// Connectionist temporal classification. A network scores each class at each step; a path through
// the steps spells a labelling once its repeats are merged and its blanks removed. Probabilities
// are kept as logarithms throughout.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/element.h"
#include "compiler/ops/host_rows.h"
#include "compiler/ops/sparse_input.h"

namespace kiln {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

using Labels = std::vector<int64_t>;

double LogAdd(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kImpossible ? a : a + std::log1p(std::exp(b - a));
}

// Scores of [steps, batch, classes], and how many of the steps each sequence uses.
class Scores {
 public:
  static absl::StatusOr<Scores> From(const Tensor& scores, const Tensor& lengths) {
    const Dims& dims = scores.dims();
    if (dims[0] == 0 || dims[2] == 0 || lengths.size() != dims[1]) {
      return Invalid("expected steps, classes and a length for each sequence, got %s and %s",
                     Print(scores.type()), Print(lengths.type()));
    }
    KILN_RETURN_IF_ERROR(CheckAllInRange(lengths.ToInts(), dims[0] + 1, "sequence_length"));
    return Scores(scores, lengths);
  }

  int64_t batch() const { return scores_.dims()[1]; }
  int64_t classes() const { return scores_.dims()[2]; }
  int64_t LengthOf(int64_t sequence) const { return lengths_.IntAt(sequence); }
  int64_t OffsetOf(int64_t sequence, int64_t step) const {
    return (step * batch() + sequence) * classes();
  }

  std::vector<double> At(int64_t sequence, int64_t step) const {
    return scores_.Part(OffsetOf(sequence, step), {classes()}).ToDoubles();
  }
  std::vector<double> LogSoftmaxAt(int64_t sequence, int64_t step) const {
    std::vector<double> row = At(sequence, step);
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (const double score : row) sum += std::exp(score - largest);
    const double shift = largest + std::log(sum);
    for (double& score : row) score -= shift;
    return row;
  }

 private:
  Scores(Tensor scores, Tensor lengths)
      : scores_(std::move(scores)), lengths_(std::move(lengths)) {}

  Tensor scores_;
  Tensor lengths_;
};

// `paths` has, for each rank, a labelling per sequence. Each rank becomes a sparse matrix.
absl::Status OutputDecoded(HostContext& op, const std::vector<std::vector<Labels>>& paths,
                           absl::Span<const double> scores) {
  const int64_t count = std::ssize(paths);
  const int64_t batch = std::ssize(paths[0]);
  Tensors outputs(3 * count);
  for (int64_t rank = 0; rank < count; ++rank) {
    IndexList indices(2);
    Labels values;
    int64_t longest = 0;
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      const Labels& labels = paths[rank][sequence];
      for (int64_t i = 0; i < std::ssize(labels); ++i) indices.Append({sequence, i});
      values.insert(values.end(), labels.begin(), labels.end());
      longest = std::max(longest, std::ssize(labels));
    }
    outputs[rank] = indices.ToTensor();
    outputs[count + rank] = VectorOfInts(values);
    outputs[2 * count + rank] = VectorOfInts({batch, longest});
  }
  outputs.push_back(Tensor::FromDoubles({op.Type("T"), {batch, count}}, scores));
  return op.Outputs(outputs);
}

absl::Status RunGreedyDecoder(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Scores scores, Scores::From(op.Input(0), op.Input(1)));
  int64_t blank = op.Int("blank_index");
  if (blank < 0) blank += scores.classes();
  KILN_RETURN_IF_ERROR(CheckAllInRange({blank}, scores.classes(), "blank_index"));
  const bool merges = op.Bool("merge_repeated");
  std::vector<Labels> decoded(scores.batch());
  std::vector<double> costs(scores.batch());
  for (int64_t sequence = 0; sequence < scores.batch(); ++sequence) {
    int64_t previous = -1;
    for (int64_t step = 0; step < scores.LengthOf(sequence); ++step) {
      const std::vector<double> row = scores.At(sequence, step);
      const int64_t best = std::ranges::max_element(row) - row.begin();
      costs[sequence] -= row[best];
      if (best != blank && (!merges || best != previous)) decoded[sequence].push_back(best);
      previous = best;
    }
  }
  return OutputDecoded(op, {decoded}, costs);
}

// Keeps the likeliest labellings, as nodes of a tree of prefixes. Which of them survive a step
// depends on the order in which they are tried, and that is TensorFlow's.
class BeamSearch {
 public:
  explicit BeamSearch(int64_t width) : width_(width) {
    prefixes_.push_back({.now = {.blank = 0, .total = 0}});
  }

  // The blank is the last class.
  absl::Status Step(HostRuntime& runtime, absl::Span<const double> odds) {
    const std::vector<int> old_beam = Ranking();
    for (const int id : old_beam) prefixes_[id].before = prefixes_[id].now;
    for (const int id : old_beam) Stay(prefixes_[id], odds);
    std::ranges::make_heap(beam_, Likelier());
    for (const int id : old_beam) {
      if (!WouldEnter(prefixes_[id].before.total)) continue;
      KILN_RETURN_IF_ERROR(runtime.Interrupted());
      for (int label = 0; label < std::ssize(odds) - 1; ++label) Extend(id, label, odds[label]);
      if (prefixes_.size() > kMaxPrefixes) {
        return absl::ResourceExhaustedError(
            absl::StrFormat("the search is over the limit of %d prefixes", kMaxPrefixes));
      }
    }
    return absl::OkStatus();
  }

  // The prefixes in the beam, best first.
  std::vector<int> Ranking() const {
    std::vector<int> ranking = beam_;
    std::ranges::stable_sort(ranking, Likelier());
    return ranking;
  }

  double OddsOf(int id) const { return prefixes_[id].now.total; }

  Labels Spell(int id, bool merges) const {
    Labels labels;
    for (; id != 0; id = prefixes_[id].parent) labels.push_back(prefixes_[id].label);
    if (merges) labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
    std::ranges::reverse(labels);
    return labels;
  }

 private:
  static constexpr size_t kMaxPrefixes = 1 << 22;

  // Of the paths that spell a prefix: those that end in its last label, in a blank, and all.
  struct Odds {
    double label = kImpossible;
    double blank = kImpossible;
    double total = kImpossible;
  };
  struct Prefix {
    int parent = -1;
    int label = -1;
    Odds before;
    Odds now;  // Impossible unless it is in the beam.

    bool in_beam() const { return now.total != kImpossible; }
    // A repeated label needs a blank before it.
    double LeadingTo(int next) const { return next == label ? before.blank : before.total; }
  };
  struct ByOdds {
    bool operator()(int a, int b) const { return search->OddsOf(a) > search->OddsOf(b); }
    const BeamSearch* search;
  };

  ByOdds Likelier() const { return {this}; }

  bool WouldEnter(double total) const {
    return total > (std::ssize(beam_) < width_ ? kImpossible : OddsOf(beam_.front()));
  }

  void Stay(Prefix& prefix, absl::Span<const double> odds) {
    Odds& now = prefix.now;
    if (prefix.parent >= 0) {
      const Prefix& parent = prefixes_[prefix.parent];
      if (parent.in_beam()) now.label = LogAdd(now.label, parent.LeadingTo(prefix.label));
      now.label += odds[prefix.label];
    }
    now.blank = prefix.before.total + odds.back();
    now.total = LogAdd(now.blank, now.label);
    if (std::isnan(now.total)) now = {};  // The heap needs an order.
  }

  void Extend(int parent, int label, double odds) {
    const auto known = children_.find({parent, label});
    if (known != children_.end() && prefixes_[known->second].in_beam()) return;
    const double total = odds + prefixes_[parent].LeadingTo(label);
    if (!WouldEnter(total)) {
      if (known != children_.end()) prefixes_[known->second].before = {};
      return;
    }
    if (std::ssize(beam_) == width_) {
      std::ranges::pop_heap(beam_, Likelier());
      prefixes_[beam_.back()].now = {};
      beam_.pop_back();
    }
    const auto [child, is_new] = children_.try_emplace({parent, label}, prefixes_.size());
    if (is_new) prefixes_.push_back({parent, label});
    prefixes_[child->second].now = {.label = total, .total = total};
    beam_.push_back(child->second);
    std::ranges::push_heap(beam_, Likelier());
  }

  const int64_t width_;
  std::vector<Prefix> prefixes_;  // The first is the empty one.
  absl::flat_hash_map<std::pair<int, int>, int> children_;
  std::vector<int> beam_ = {0};  // A heap, with the least likely in front.
};

absl::Status RunBeamSearchDecoder(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Scores scores, Scores::From(op.Input(0), op.Input(1)));
  const int64_t count = op.Int("top_paths");
  const int64_t width = op.Int("beam_width");
  if (count < 1 || count > width) {
    return Invalid("expected top_paths from 1 to the beam's width of %d, got %d", width, count);
  }
  std::vector<std::vector<Labels>> paths(count);
  std::vector<double> odds;
  for (int64_t sequence = 0; sequence < scores.batch(); ++sequence) {
    BeamSearch search(width);
    for (int64_t step = 0; step < scores.LengthOf(sequence); ++step) {
      KILN_RETURN_IF_ERROR(search.Step(op.runtime(), scores.LogSoftmaxAt(sequence, step)));
    }
    const std::vector<int> ranking = search.Ranking();
    if (std::ssize(ranking) < count) {
      return Invalid("expected %d paths for sequence %d, found %d", count, sequence,
                     ranking.size());
    }
    for (int64_t rank = 0; rank < count; ++rank) {
      paths[rank].push_back(search.Spell(ranking[rank], op.Bool("merge_repeated")));
      odds.push_back(search.OddsOf(ranking[rank]));
    }
  }
  return OutputDecoded(op, paths, odds);
}

// The states of a path that spells some labels: a blank, the first label, a blank, and so on.
class Lattice {
 public:
  Lattice(const Labels& labels, int64_t blank, bool merges) : classes_({blank}), merges_(merges) {
    for (const int64_t label : labels) classes_.insert(classes_.end(), {label, blank});
  }

  int64_t size() const { return std::ssize(classes_); }
  int64_t ClassOf(int64_t state) const { return classes_[state]; }

  // Sums `odds` over the states one step before `state`, or after it if `direction` is 1.
  double SumNeighbours(const double* odds, int64_t state, int direction) const {
    const bool is_blank = state % 2 == 0;
    double sum = is_blank || merges_ ? odds[state] : kImpossible;
    const int64_t near = state + direction;
    const int64_t far = near + direction;
    if (near >= 0 && near < size()) sum = LogAdd(sum, odds[near]);
    if (!is_blank && far >= 0 && far < size() && (!merges_ || classes_[far] != classes_[state])) {
      sum = LogAdd(sum, odds[far]);
    }
    return sum;
  }

 private:
  Labels classes_;
  bool merges_;
};

// The forward-backward algorithm. Returns the loss, and writes the sequence's part of `gradient`.
absl::StatusOr<double> ComputeLoss(HostRuntime& runtime, const Scores& scores, int64_t sequence,
                                   const Lattice& lattice, Tensor& gradient) {
  const int64_t steps = scores.LengthOf(sequence);
  const int64_t states = lattice.size();
  KILN_ASSIGN_OR_RETURN(Tensor table, Tensor::Allocate({DType::kF64, {steps, states}}));
  // The odds of the paths up to and including a state at a step.
  const auto forward = [&](int64_t step) { return &MutableViewAs<double>(table)[step * states]; };
  for (int64_t step = 0; step < steps; ++step) {
    KILN_RETURN_IF_ERROR(runtime.Interrupted());
    const std::vector<double> odds = scores.LogSoftmaxAt(sequence, step);
    for (int64_t s = 0; s < states; ++s) {
      const double start = s < 2 ? 0 : kImpossible;
      forward(step)[s] = odds[lattice.ClassOf(s)] +
                         (step == 0 ? start : lattice.SumNeighbours(forward(step - 1), s, -1));
    }
  }
  const double total = lattice.SumNeighbours(forward(steps - 1), states - 1, -1);

  std::vector<double> onward(states, kImpossible);  // From a state at the next step, included.
  std::vector<double> current(states);
  for (int64_t step = steps - 1; step >= 0; --step, std::swap(onward, current)) {
    KILN_RETURN_IF_ERROR(runtime.Interrupted());
    const std::vector<double> odds = scores.LogSoftmaxAt(sequence, step);
    std::vector<double> slopes(odds.size());
    std::ranges::transform(odds, slopes.begin(), [](double x) { return std::exp(x); });
    for (int64_t s = 0; s < states; ++s) {
      const double end = s >= states - 2 ? 0 : kImpossible;
      const double rest = step == steps - 1 ? end : lattice.SumNeighbours(onward.data(), s, 1);
      current[s] = rest + odds[lattice.ClassOf(s)];
      if (total != kImpossible)
        slopes[lattice.ClassOf(s)] -= std::exp(forward(step)[s] + rest - total);
    }
    int64_t at = scores.OffsetOf(sequence, step);
    for (const double slope : slopes)
      StoreDouble(gradient.dtype(), gradient.mutable_data(), at++, slope);
  }
  return -total;
}

absl::StatusOr<std::vector<Labels>> ReadLabels(const HostContext& op, int64_t batch) {
  const Tensor& values = op.Input(2);
  if (op.Input(1).dims() != Dims{values.size(), 2}) {
    return Invalid("expected a pair of indices for each of %s, got %s", Print(values.type()),
                   Print(op.Input(1).type()));
  }
  const IndexList indices(op.Input(1));
  KILN_RETURN_IF_ERROR(indices.CheckOrdered());
  KILN_RETURN_IF_ERROR(indices.CheckInside({batch, std::numeric_limits<int64_t>::max()}));
  std::vector<Labels> labels(batch);
  for (int64_t i = 0; i < indices.size(); ++i) labels[indices[i][0]].push_back(values.IntAt(i));
  return labels;
}

// Labels from the blank up are padding, and may only come last.
absl::StatusOr<Labels> TrimLabels(Labels labels, int64_t blank, bool collapses) {
  if (labels.empty()) return Invalid("expected at least one label for each sequence");
  if (collapses) labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  while (!labels.empty() && labels.back() >= blank) labels.pop_back();
  KILN_RETURN_IF_ERROR(CheckAllInRange(labels, blank, "labels"));
  return labels;
}

absl::Status RunLoss(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Scores scores, Scores::From(op.Input(0), op.Input(3)));
  if (scores.batch() == 0) return Invalid("expected at least one sequence");
  KILN_ASSIGN_OR_RETURN(const std::vector<Labels> given, ReadLabels(op, scores.batch()));
  KILN_ASSIGN_OR_RETURN(Tensor gradient, AllocateZeroed(op.Input(0).type()));
  const int64_t blank = scores.classes() - 1;
  std::vector<double> losses(scores.batch());
  for (int64_t sequence = 0; sequence < scores.batch(); ++sequence) {
    KILN_ASSIGN_OR_RETURN(const Labels labels, TrimLabels(given[sequence], blank,
                                                          op.Bool("preprocess_collapse_repeated")));
    const int64_t steps = scores.LengthOf(sequence);
    const bool fits = std::ssize(given[sequence]) <= steps;
    if (!fits && !op.Bool("ignore_longer_outputs_than_inputs")) {
      return Invalid("sequence %d has %d labels, but only %d steps", sequence,
                     given[sequence].size(), steps);
    }
    if (!fits || steps == 0) continue;
    const Lattice lattice(labels, blank, op.Bool("ctc_merge_repeated"));
    KILN_ASSIGN_OR_RETURN(losses[sequence],
                          ComputeLoss(op.runtime(), scores, sequence, lattice, gradient));
  }
  return op.Outputs({Tensor::FromDoubles({gradient.dtype(), {scores.batch()}}, losses), gradient});
}

constexpr OpDef kOps[] = {
    {"CTCGreedyDecoder",
     "inputs: T rank 3, sequence_length: int32 rank 1 -> decoded_indices: int64, "
     "decoded_values: int64, decoded_shape: int64, log_probability: T",
     "T: {float32, float64} = float32; merge_repeated: bool = false; blank_index: int = -1",
     RunGreedyDecoder},
    {"CTCBeamSearchDecoder",
     "inputs: T rank 3, sequence_length: int32 rank 1 -> decoded_indices: top_paths*int64, "
     "decoded_values: top_paths*int64, decoded_shape: top_paths*int64, log_probability: T",
     "T: {float32, float64} = float32; beam_width: int; top_paths: int; merge_repeated: bool = "
     "true",
     RunBeamSearchDecoder},
    {"CTCLoss",
     "inputs: T rank 3, labels_indices: int64, labels_values: int32 rank 1, "
     "sequence_length: int32 rank 1 -> loss: T, gradient: T",
     "T: {float32, float64} = float32; preprocess_collapse_repeated: bool = false; "
     "ctc_merge_repeated: bool = true; ignore_longer_outputs_than_inputs: bool = false",
     RunLoss},
};

}  // namespace

OpTable CtcOps() { return kOps; }

}  // namespace kiln
