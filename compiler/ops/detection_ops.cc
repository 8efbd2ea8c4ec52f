// The last op of TFLite's SSD detectors, which decodes their boxes and suppresses those that
// overlap.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "compiler/ops/host_context.h"
#include "compiler/ops/host_rows.h"

namespace kiln {
namespace {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }
};

float Overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared / (a.area() + b.area() - shared);
}

struct Detection {
  int64_t anchor;
  int64_t label;
  float score;
};
using Detections = std::vector<Detection>;

// Equal scores keep their order, and NaN comes last.
void KeepBest(Detections& detections, int64_t most) {
  std::ranges::stable_sort(detections, std::greater(), [](const Detection& each) {
    return std::isnan(each.score) ? -INFINITY : each.score;
  });
  detections.resize(std::min(most, std::ssize(detections)));
}

class Detector {
 public:
  explicit Detector(HostContext& op)
      : op_(op),
        anchors_(op.Input(0).dims()[1]),
        labels_(op.Int("num_classes")),
        most_(op.Int("max_detections")),
        labels_each_(op.Int("max_classes_per_detection")) {}

  absl::Status Run() {
    KILN_RETURN_IF_ERROR(CheckArguments());
    const int64_t slots = most_ * labels_each_;
    for (const Dims& dims : {Dims{1, slots, 4}, Dims{1, slots}, Dims{1, slots}, Dims{1}}) {
      KILN_ASSIGN_OR_RETURN(outputs_.emplace_back(), AllocateZeroed({DType::kF32, dims}));
    }
    const bool by_label = op_.Bool("use_regular_nms");
    KILN_ASSIGN_OR_RETURN(const Detections found, by_label ? SuppressByLabel() : SuppressAll());
    for (int64_t i = 0; i < std::ssize(found); ++i) {
      int64_t slot = by_label ? i : i * labels_each_;
      for (const Detection& each : by_label ? Detections{found[i]} : BestLabels(found[i].anchor)) {
        reinterpret_cast<Box*>(outputs_[0].mutable_data())[slot] = BoxOf(each.anchor);
        MutableViewAs<float>(outputs_[1])[slot] = static_cast<float>(each.label);
        MutableViewAs<float>(outputs_[2])[slot++] = each.score;
      }
    }
    MutableViewAs<float>(outputs_[3])[0] = static_cast<float>(found.size());
    return op_.Outputs(outputs_);
  }

 private:
  absl::Status CheckArguments() const {
    const Dims& boxes = op_.Input(0).dims();
    const Dims& scores = op_.Input(1).dims();
    if (boxes[0] != 1 || boxes[2] < 4 || scores[0] != 1 || scores[1] != anchors_ || labels_ < 1 ||
        scores[2] < labels_ || scores[2] - 1 > labels_ ||
        op_.Input(2).dims() != Dims{anchors_, 4}) {
      return Invalid(
          "expected the boxes, scores of %d classes and anchors of one image, got %s, %s and %s",
          labels_, Print(boxes), Print(scores), Print(op_.Input(2).dims()));
    }
    const float overlap = op_.Float("nms_iou_threshold");
    const bool is_share = overlap > 0 && overlap <= 1;
    if (most_ < 0 || labels_each_ < 1 || std::max(most_, labels_each_) > INT32_MAX ||
        op_.Int("detections_per_class") < 1 || !is_share) {
      return Invalid("expected positive counts, and an nms_iou_threshold above 0 and at most 1");
    }
    return absl::OkStatus();
  }

  // Both are a centre and a size.
  Box BoxOf(int64_t anchor) const {
    const float* code = &ViewAs<float>(op_.Input(0))[anchor * op_.Input(0).dims()[2]];
    const float* prior = &ViewAs<float>(op_.Input(2))[anchor * 4];
    const auto y = static_cast<float>(code[0] / scales_[0] * prior[2] + prior[0]);
    const auto x = static_cast<float>(code[1] / scales_[1] * prior[3] + prior[1]);
    const auto height = static_cast<float>(0.5 * std::exp(code[2] / scales_[2]) * prior[2]);
    const auto width = static_cast<float>(0.5 * std::exp(code[3] / scales_[3]) * prior[3]);
    return {y - height, x - width, y + height, x + width};
  }

  // A background class may come first.
  absl::Span<const float> ScoresOf(int64_t anchor) const {
    const int64_t width = op_.Input(1).dims()[2];
    return ViewAs<float>(op_.Input(1)).subspan(anchor * width, width).last(labels_);
  }

  Detections BestLabels(int64_t anchor) const {
    Detections all;
    for (const float score : ScoresOf(anchor)) all.push_back({anchor, std::ssize(all), score});
    KeepBest(all, labels_each_);
    return all;
  }

  absl::StatusOr<Detections> Suppress(int64_t label, int64_t most,
                                      absl::FunctionRef<float(int64_t anchor)> score_of) const {
    Detections candidates;
    const float least_score = op_.Float("nms_score_threshold");
    for (int64_t anchor = 0; anchor < anchors_; ++anchor) {
      if (const float score = score_of(anchor); score >= least_score) {
        candidates.push_back({anchor, label, score});
      }
    }
    KeepBest(candidates, anchors_);
    const float most_overlap = op_.Float("nms_iou_threshold");
    Detections kept;
    std::vector<Box> boxes;
    for (size_t i = 0; i < candidates.size() && std::ssize(kept) < most; ++i) {
      KILN_RETURN_IF_ERROR(op_.runtime().Interrupted());
      const Box box = BoxOf(candidates[i].anchor);
      const auto covers = [&](const Box& better) { return Overlap(better, box) > most_overlap; };
      if (std::ranges::any_of(boxes, covers)) continue;
      boxes.push_back(box);
      kept.push_back(candidates[i]);
    }
    return kept;
  }

  absl::StatusOr<Detections> SuppressAll() const {
    return Suppress(0, most_, [&](int64_t anchor) { return std::ranges::max(ScoresOf(anchor)); });
  }

  absl::StatusOr<Detections> SuppressByLabel() const {
    Detections best;
    for (int64_t label = 0; label < labels_ && anchors_ > 0; ++label) {
      KILN_ASSIGN_OR_RETURN(const Detections more,
                            Suppress(label, op_.Int("detections_per_class"),
                                     [&](int64_t anchor) { return ScoresOf(anchor)[label]; }));
      best.insert(best.end(), more.begin(), more.end());
      KeepBest(best, most_);
    }
    return best;
  }

  HostContext& op_;
  const int64_t anchors_;
  const int64_t labels_;
  const int64_t most_;
  const int64_t labels_each_;
  const double scales_[4] = {op_.Float("y_scale"), op_.Float("x_scale"), op_.Float("h_scale"),
                             op_.Float("w_scale")};
  Tensors outputs_;
};

absl::Status RunDetection(HostContext& op) { return Detector(op).Run(); }

constexpr OpDef kOps[] = {
    {"_LiteDetection",
     "encodings: float32 rank 3, scores: float32 rank 3, anchors: float32 rank 2 -> "
     "boxes: float32, classes: float32, best_scores: float32, count: float32",
     "max_detections: int; max_classes_per_detection: int; detections_per_class: int = 100; "
     "use_regular_nms: bool = false; nms_score_threshold: float; nms_iou_threshold: float; "
     "num_classes: int; y_scale: float; x_scale: float; h_scale: float; w_scale: float",
     RunDetection},
};

}  // namespace

OpTable DetectionOps() { return kOps; }

}  // namespace kiln
