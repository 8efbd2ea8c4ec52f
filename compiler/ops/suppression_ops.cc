// Non-max suppression: takes boxes by falling score, and drops or demotes those that overlap one
// already taken. All arithmetic is float32, as TensorFlow's is, so that close calls agree.
#include <algorithm>
#include <cmath>
#include <limits>
#include <queue>
#include <utility>
#include <vector>

#include "base/element.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/host_rows.h"

namespace kiln {
namespace {

struct Box {
  // From any two opposite corners, as y, x, y, x.
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])) {}

  float Area() const { return (bottom - top) * (right - left); }

  float top, left, bottom, right;
};

float IntersectionOverUnion(const Box& a, const Box& b) {
  if (a.Area() <= 0 || b.Area() <= 0) return 0;
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared / (a.Area() + b.Area() - shared);
}

struct Rules {
  int64_t max_taken;
  float max_overlap;
  float min_score = std::numeric_limits<float>::lowest();  // Exclusive.
  float sigma = 0;  // If positive, overlap lowers a score instead of dropping the box.
};

struct Candidate {
  float score;
  int64_t box;
  size_t compared = 0;  // With this many of the boxes taken.

  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : box > other.box;
  }
};

// `scores` has an entry every `stride` floats. `overlap` takes the numbers of two boxes.
template <typename Overlap>
absl::StatusOr<std::vector<Candidate>> Suppress(HostRuntime& runtime, const Rules& rules,
                                                const float* scores, int64_t count, int64_t stride,
                                                Overlap overlap) {
  std::vector<Candidate> hopeful;
  for (int64_t i = 0; i < count; ++i) {
    if (scores[i * stride] > rules.min_score) hopeful.push_back({scores[i * stride], i});
  }
  std::priority_queue<Candidate> queue({}, std::move(hopeful));
  std::vector<Candidate> taken;
  for (int64_t turn = 0; std::ssize(taken) < rules.max_taken && !queue.empty(); ++turn) {
    if (turn % 1024 == 0) KILN_RETURN_IF_ERROR(runtime.Interrupted());
    Candidate next = queue.top();
    queue.pop();
    const float before = next.score;
    // Neighbours have similar scores, so the latest are the likeliest to overlap.
    for (size_t i = taken.size(); i-- > next.compared && next.score > rules.min_score;) {
      const float amount = overlap(next.box, taken[i].box);
      if (rules.sigma > 0) {
        next.score *= std::exp(-0.5F / rules.sigma * amount * amount);
      } else if (amount > rules.max_overlap) {
        next.score = rules.min_score;
      }
    }
    next.compared = taken.size();
    if (next.score == before) {
      taken.push_back(next);
    } else if (next.score > rules.min_score) {
      queue.push(next);
    }
  }
  return taken;
}

Tensor AsFloat32(const Tensor& x) {
  if (x.dtype() == DType::kF32) return x;
  return Tensor::FromDoubles({DType::kF32, x.dims()}, x.ToDoubles());
}

float FloatInput(const HostContext& op, int index) {
  return static_cast<float>(op.Input(index).DoubleAt(0));
}

absl::Status CheckIouThreshold(float threshold) {
  if (threshold >= 0 && threshold <= 1) return absl::OkStatus();
  return Invalid("expected iou_threshold in [0, 1], got %g", threshold);
}

// Each version adds an input to those of the last.
absl::StatusOr<Rules> ReadRules(const HostContext& op) {
  Rules rules{op.Input(2).IntAt(0),
              op.num_inputs() > 3 ? FloatInput(op, 3) : op.Float("iou_threshold")};
  if (op.num_inputs() > 4) rules.min_score = FloatInput(op, 4);
  if (op.num_inputs() > 5) rules.sigma = FloatInput(op, 5);
  if (rules.max_taken < 0) {
    return Invalid("expected a non-negative max_output_size, got %d", rules.max_taken);
  }
  if (rules.sigma >= 0) return rules;
  return Invalid("expected a non-negative soft_nms_sigma, got %g", rules.sigma);
}

template <typename Overlap>
absl::Status OutputSurvivors(HostContext& op, const Rules& rules, Overlap overlap) {
  const Tensor scores = AsFloat32(op.Input(1));
  KILN_ASSIGN_OR_RETURN(
      const std::vector<Candidate> taken,
      Suppress(op.runtime(), rules, ViewAs<float>(scores).data(), scores.size(), 1, overlap));
  const bool pads = op.num_outputs() > 1 && op.Bool("pad_to_max_output_size");
  const int64_t size = pads ? rules.max_taken : std::ssize(taken);
  KILN_ASSIGN_OR_RETURN(Tensor boxes, AllocateZeroed({DType::kI32, {size}}));
  std::ranges::transform(taken, MutableViewAs<int32_t>(boxes).begin(), &Candidate::box);
  Tensors outputs = {boxes};
  if (op.num_outputs() == 3) {
    KILN_ASSIGN_OR_RETURN(Tensor final_scores, AllocateZeroed({op.OutputType(1), {size}}));
    for (size_t i = 0; i < taken.size(); ++i) {
      StoreDouble(final_scores.dtype(), final_scores.mutable_data(), i, taken[i].score);
    }
    outputs.push_back(final_scores);
  }
  if (op.num_outputs() > 1) outputs.push_back(Tensor::FromInts({DType::kI32}, {std::ssize(taken)}));
  return op.Outputs(outputs);
}

absl::Status RunSuppression(HostContext& op) {
  if (op.Input(0).dims() != Dims{op.Input(1).size(), 4}) {
    return Invalid("expected four coordinates for each score of %s, got %s",
                   Print(op.Input(1).type()), Print(op.Input(0).type()));
  }
  KILN_ASSIGN_OR_RETURN(const Rules rules, ReadRules(op));
  KILN_RETURN_IF_ERROR(CheckIouThreshold(rules.max_overlap));
  const Tensor boxes = AsFloat32(op.Input(0));
  const float* corners = ViewAs<float>(boxes).data();
  return OutputSurvivors(op, rules, [&](int64_t a, int64_t b) {
    return IntersectionOverUnion(Box(corners + 4 * a), Box(corners + 4 * b));
  });
}

absl::Status RunSuppressionWithOverlaps(HostContext& op) {
  const int64_t count = op.Input(1).size();
  if (op.Input(0).dims() != Dims{count, count}) {
    return Invalid("expected [%d,%d] overlaps, got %s", count, count, Print(op.Input(0).type()));
  }
  KILN_ASSIGN_OR_RETURN(const Rules rules, ReadRules(op));
  const absl::Span<const float> overlaps = ViewAs<float>(op.Input(0));
  return OutputSurvivors(op, rules, [&](int64_t a, int64_t b) { return overlaps[a * count + b]; });
}

struct Detection {
  float score;
  int64_t label;
  const float* corners;
};

// Suppresses within each class of one image. The best come first.
absl::StatusOr<std::vector<Detection>> Detect(HostContext& op, const Rules& rules, int64_t image) {
  const int64_t count = op.Input(1).dims()[1];
  const int64_t classes = op.Input(1).dims()[2];
  const int64_t stride = op.Input(0).dims()[2] * 4;
  const float* scores = ViewAs<float>(op.Input(1)).data() + image * count * classes;
  const float* boxes = ViewAs<float>(op.Input(0)).data() + image * count * stride;
  std::vector<Detection> found;
  for (int64_t label = 0; label < classes; ++label) {
    const float* corners = boxes + (stride > 4 ? label * 4 : 0);
    const auto overlap = [&](int64_t a, int64_t b) {
      return IntersectionOverUnion(Box(corners + a * stride), Box(corners + b * stride));
    };
    KILN_ASSIGN_OR_RETURN(const std::vector<Candidate> taken,
                          Suppress(op.runtime(), rules, scores + label, count, classes, overlap));
    for (const Candidate& one : taken) {
      found.push_back({one.score, label, corners + one.box * stride});
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  return found;
}

absl::Status RunCombinedSuppression(HostContext& op) {
  const Dims& dims = op.Input(1).dims();
  const int64_t images = dims[0];
  if (op.Input(0).dims() != Dims{images, dims[1], 1, 4} && op.Input(0).dims() != Join(dims, {4})) {
    return Invalid("expected a box for each row or each element of scores %s, got %s", Print(dims),
                   Print(op.Input(0).type()));
  }
  const Rules rules{op.Input(2).IntAt(0), FloatInput(op, 4), FloatInput(op, 5)};
  int64_t size = op.Input(3).IntAt(0);
  if (rules.max_taken <= 0 || size <= 0) {
    return Invalid("expected positive output sizes, got %d and %d", rules.max_taken, size);
  }
  KILN_RETURN_IF_ERROR(CheckIouThreshold(rules.max_overlap));
  if (op.Bool("pad_per_class")) size = std::min(size, rules.max_taken * std::min(dims[2], size));

  KILN_ASSIGN_OR_RETURN(Tensor boxes, AllocateZeroed({DType::kF32, {images, size, 4}}));
  KILN_ASSIGN_OR_RETURN(Tensor scores, AllocateZeroed({DType::kF32, {images, size}}));
  KILN_ASSIGN_OR_RETURN(Tensor labels, AllocateZeroed(scores.type()));
  KILN_ASSIGN_OR_RETURN(Tensor counts, AllocateZeroed({DType::kI32, {images}}));
  const auto clip = [clips = op.Bool("clip_boxes")](float x) {
    return clips ? std::clamp(x, 0.0F, 1.0F) : x;
  };
  for (int64_t image = 0; image < images && op.Input(1).size() > 0; ++image) {
    KILN_ASSIGN_OR_RETURN(const std::vector<Detection> found, Detect(op, rules, image));
    const int64_t count = std::min(size, std::ssize(found));
    MutableViewAs<int32_t>(counts)[image] = static_cast<int32_t>(count);
    for (int64_t i = 0, at = image * size; i < count; ++i, ++at) {
      std::transform(found[i].corners, found[i].corners + 4, &MutableViewAs<float>(boxes)[4 * at],
                     clip);
      MutableViewAs<float>(scores)[at] = found[i].score;
      MutableViewAs<float>(labels)[at] = static_cast<float>(found[i].label);
    }
  }
  return op.Outputs({boxes, scores, labels, counts});
}

#define KILN_BOXES "boxes: T rank 2, scores: T rank 1, max_output_size: int32 rank 0, "
#define KILN_THRESHOLDS "iou_threshold: T_threshold rank 0, score_threshold: T_threshold rank 0"
#define KILN_TYPES "T: {float16, float32} = float32; T_threshold: {float16, float32} = float32"

constexpr OpDef kOps[] = {
    {"NonMaxSuppression",
     "boxes: float32 rank 2, scores: float32 rank 1, max_output_size: int32 rank 0 -> "
     "selected_indices: int32",
     "iou_threshold: float = 0.5", RunSuppression},
    {"NonMaxSuppressionV2",
     KILN_BOXES "iou_threshold: T_threshold rank 0 -> selected_indices: int32", KILN_TYPES,
     RunSuppression},
    {"NonMaxSuppressionV3", KILN_BOXES KILN_THRESHOLDS " -> selected_indices: int32", KILN_TYPES,
     RunSuppression},
    {"NonMaxSuppressionV4",
     KILN_BOXES KILN_THRESHOLDS " -> selected_indices: int32, valid_outputs: int32",
     KILN_TYPES "; pad_to_max_output_size: bool = false", RunSuppression},
    {"NonMaxSuppressionV5",
     KILN_BOXES "iou_threshold: T rank 0, score_threshold: T rank 0, soft_nms_sigma: T rank 0 -> "
                "selected_indices: int32, selected_scores: T, valid_outputs: int32",
     "T: {float16, float32} = float32; pad_to_max_output_size: bool = false", RunSuppression},
    {"NonMaxSuppressionWithOverlaps",
     "overlaps: float32 rank 2, scores: float32 rank 1, max_output_size: int32 rank 0, "
     "overlap_threshold: float32 rank 0, score_threshold: float32 rank 0 -> "
     "selected_indices: int32",
     "", RunSuppressionWithOverlaps},
    {"CombinedNonMaxSuppression",
     "boxes: float32 rank 4, scores: float32 rank 3, max_output_size_per_class: int32 rank 0, "
     "max_total_size: int32 rank 0, iou_threshold: float32 rank 0, score_threshold: float32 rank 0 "
     "-> nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, "
     "valid_detections: int32",
     "pad_per_class: bool = false; clip_boxes: bool = true", RunCombinedSuppression},
};

#undef KILN_BOXES
#undef KILN_THRESHOLDS
#undef KILN_TYPES

}  // namespace

OpTable SuppressionOps() { return kOps; }

}  // namespace kiln
