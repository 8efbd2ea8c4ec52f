#pragma once

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/ir/graph.h"

namespace kiln {

class Builder;

// A node under construction; cheap to copy. compiler/ir/formula.h has the operations on it.
class Value {
 public:
  Value() = default;  // Unset: only for assigning to.
  Value(Builder* builder, NodeId id) : builder_(builder), id_(id) {}

  bool is_set() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  NodeId id() const { return id_; }

  const Node& node() const;
  Value input(int i) const { return {builder_, node().inputs[i]}; }
  const TensorType& type() const { return node().type; }
  DType dtype() const { return type().dtype; }
  const Dims& dims() const { return type().dims; }
  int rank() const { return type().rank(); }
  int64_t size() const { return type().size(); }
  // A negative axis counts from the end. One out of range fails the builder and gives 1.
  int64_t dim(int64_t axis) const;

 private:
  Builder* builder_ = nullptr;
  NodeId id_ = -1;
};

// Builds a graph, inferring types. It remembers its first error and from then on gives out a
// placeholder f32 scalar, so that a formula needs no status checks. Code that indexes or divides
// by what it read from a Value must ask ok() first.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // `type` is needed only where InferType cannot derive it.
  Value Emit(Prim prim, absl::Span<const Value> inputs, Attrs attrs = {}, TensorType type = {});

  Value Param(TensorType type);
  // A tensor whose elements are all alike becomes a broadcast scalar.
  Value Constant(const Tensor& value);
  Value Scalar(DType dtype, double value);
  Value IntScalar(DType dtype, int64_t value);  // Exact beyond 2^53.
  Value Vector(DType dtype, DimSpan values);
  Value Full(const TensorType& type, double value);
  Value Iota(TensorType type, int64_t axis);  // Of any numeric dtype.
  Value Token();

  // Nodes made from now on have this origin.
  void set_origin(Origin origin) { origin_ = origin; }

  // Records `error` if it is the first.
  Value Fail(absl::Status error);
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  const Graph& graph() const { return graph_; }
  absl::StatusOr<Graph> Finish(absl::Span<const Value> results) &&;

 private:
  Graph graph_;
  Origin origin_ = kNoOrigin;
  absl::Status status_;
};

}  // namespace kiln
