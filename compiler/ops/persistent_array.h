#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace kiln {

// A sparse array of immutable Ts that is copied, read and written in constant time. Copies share
// all but the nodes that they write, and may be used on different threads while the original lives.
//
// It is a radix tree of fixed height. The leaf that was written last, the *focus*, is kept out of
// the tree, so that a sweep over the indices copies one leaf per write and a path only per leaf.
template <typename T>
class PersistentArray {
 public:
  static constexpr int kIndexBits = 24;
  static constexpr int64_t kCapacity = int64_t{1} << kIndexBits;

  // Null if nothing is there. Indices must be in [0, kCapacity), here and below.
  const T* Get(int64_t index) const {
    const Link* link = LeafStart(index) == focus_start_ ? &focus_ : FindLeaf(index);
    return *link != nullptr ? static_cast<const T*>(Read(*link)[Digit(index, 0)].get()) : nullptr;
  }

  void Set(int64_t index, std::shared_ptr<T> value) {
    Focus(index);
    Write(focus_)[Digit(index, 0)] = std::move(value);
  }

  void EraseFrom(int64_t index) {
    Set(index, nullptr);
    EraseAfter(focus_, Digit(index, 0));
    Link* link = &root_;
    for (int shift = kTopShift; shift > 0 && *link != nullptr; shift -= kBits) {
      link = &EraseAfter(*link, Digit(index, shift));
    }
  }

  // In no particular order, until the first error.
  using Visitor = absl::FunctionRef<absl::Status(int64_t, const T&)>;
  absl::Status ForEach(Visitor visit) const {
    KILN_RETURN_IF_ERROR(Visit(root_, 0, kTopShift, visit));
    return Visit(focus_, focus_start_, 0, visit);
  }

 private:
  static constexpr int kBits = 4;
  static constexpr int kWidth = 1 << kBits;
  static constexpr int kTopShift = kIndexBits - kBits;

  using Link = std::shared_ptr<void>;  // To a Node, or from a leaf to a T.
  using Node = std::array<Link, kWidth>;

  static int Digit(int64_t index, int shift) { return static_cast<int>(index >> shift) % kWidth; }
  static int64_t LeafStart(int64_t index) { return index - index % kWidth; }

  static const Node& Read(const Link& link) { return *static_cast<const Node*>(link.get()); }
  static Node& Write(Link& link) {
    if (link == nullptr) link = std::make_shared<Node>();
    if (link.use_count() > 1) link = std::make_shared<Node>(Read(link));
    return *static_cast<Node*>(link.get());
  }

  // Returns the last child that is kept.
  static Link& EraseAfter(Link& link, int digit) {
    Node& node = Write(link);
    std::fill(node.begin() + digit + 1, node.end(), nullptr);
    return node[digit];
  }

  static absl::Status Visit(const Link& link, int64_t first, int shift, Visitor visit) {
    if (link == nullptr) return absl::OkStatus();
    if (shift < 0) return visit(first, *static_cast<const T*>(link.get()));
    for (int64_t i = 0; i < kWidth; ++i) {
      KILN_RETURN_IF_ERROR(Visit(Read(link)[i], first + (i << shift), shift - kBits, visit));
    }
    return absl::OkStatus();
  }

  // The link to the leaf, or a null one on the way there.
  const Link* FindLeaf(int64_t index) const {
    const Link* link = &root_;
    for (int shift = kTopShift; shift > 0 && *link != nullptr; shift -= kBits) {
      link = &Read(*link)[Digit(index, shift)];
    }
    return link;
  }

  Link& WriteLeaf(int64_t index) {
    Link* link = &root_;
    for (int shift = kTopShift; shift > 0; shift -= kBits) {
      link = &Write(*link)[Digit(index, shift)];
    }
    return *link;
  }

  void Focus(int64_t index) {
    if (LeafStart(index) == focus_start_) return;
    if (focus_ != nullptr) WriteLeaf(focus_start_) = std::move(focus_);
    focus_start_ = LeafStart(index);
    focus_ = *FindLeaf(index) != nullptr ? std::move(WriteLeaf(index)) : nullptr;
  }

  Link root_;
  Link focus_;
  int64_t focus_start_ = 0;
};

}  // namespace kiln
