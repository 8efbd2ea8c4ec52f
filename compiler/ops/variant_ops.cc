// Optionals, maps, and the arithmetic on every kind of variant.
#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/items.h"
#include "compiler/ops/persistent_array.h"
#include "compiler/ops/variant.h"

namespace kiln {
namespace {

absl::Status RunZerosLike(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(Tensor zeros, VariantMath(op.runtime()).ZerosLike(op.Input(0)));
  return op.Output(0, std::move(zeros));
}

absl::Status RunAddN(HostContext& op) {
  if (op.num_inputs() == 0) return Invalid("expected at least one input");
  VariantMath math(op.runtime());
  Tensor sum = op.Input(0);
  for (const Tensor& term : op.Inputs().subspan(1)) {
    KILN_ASSIGN_OR_RETURN(sum, math.Add(sum, term));
  }
  return op.Output(0, std::move(sum));
}

Tensor Flag(bool value) { return Tensor::FromInts({DType::kBool}, {value ? 1 : 0}); }

// Some tensors, or nothing. A branch passes its intermediate values to its gradient in these.
struct OptionalValue final : Variant {
  static constexpr char kKind[] = "optional";

  std::string Describe() const override {
    return has_value ? absl::StrCat("optional of ", items.size(), " tensors") : "empty optional";
  }

  absl::StatusOr<Tensor> ZerosLike(VariantMath& math) const override {
    OptionalValue zeros = *this;
    for (Item& item : zeros.items) {
      KILN_ASSIGN_OR_RETURN(Tensor zero, math.ZerosLike(item.tensor()));
      item = Item(std::move(zero));
    }
    return Box(std::move(zeros));
  }

  absl::StatusOr<Tensor> Plus(const Variant& other, VariantMath& math) const override {
    OptionalValue sum = static_cast<const OptionalValue&>(other);
    if (has_value != sum.has_value || items.size() != sum.items.size()) {
      return Invalid("cannot add %s and %s", Describe(), other.Describe());
    }
    for (size_t i = 0; i < items.size(); ++i) {
      KILN_ASSIGN_OR_RETURN(Tensor total, math.Add(items[i].tensor(), sum.items[i].tensor()));
      sum.items[i] = Item(std::move(total));
    }
    return Box(std::move(sum));
  }

  bool has_value = false;
  std::vector<Item> items;
};

absl::Status RunOptionalNone(HostContext& op) {
  return op.Output(0, Variant::Box(OptionalValue()));
}

absl::Status RunOptionalFromValue(HostContext& op) {
  OptionalValue optional;
  optional.has_value = true;
  for (const Tensor& component : op.Inputs()) optional.items.emplace_back(component);
  return op.Output(0, Variant::Box(std::move(optional)));
}

absl::Status RunOptionalHasValue(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const OptionalValue* optional, op.ObjectInput<OptionalValue>(0));
  return op.Output(0, Flag(optional->has_value));
}

absl::Status RunOptionalGetValue(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const OptionalValue* optional, op.ObjectInput<OptionalValue>(0));
  const auto& shapes = op.Get<std::vector<PartialShape>>("output_shapes");
  if (shapes.size() != op.num_outputs()) {
    return Invalid("expected %d output_shapes, got %d", op.num_outputs(), shapes.size());
  }
  if (!optional->has_value || optional->items.size() != shapes.size()) {
    return Invalid("expected an optional of %d tensors, got an %s", shapes.size(),
                   optional->Describe());
  }
  for (int i = 0; i < op.num_outputs(); ++i) {
    const Tensor& component = optional->items[i].tensor();
    KILN_RETURN_IF_ERROR(CheckItemType(op.OutputType(i), shapes[i], component.type()));
    KILN_RETURN_IF_ERROR(op.Output(i, component));
  }
  return absl::OkStatus();
}

// From tensors to tensors. It is a hash table whose buckets are shared with its copies.
class TensorMap final : public Variant {
 public:
  static constexpr char kKind[] = "map";

  int64_t size() const { return size_; }

  // Null if the key is absent.
  const Tensor* Find(const Tensor& key) const {
    const Bucket* bucket = buckets_.Get(BucketOf(key));
    if (bucket == nullptr) return nullptr;
    const auto entry = std::ranges::find_if(*bucket, HasKey{&key});
    return entry != bucket->end() ? &entry->value.tensor() : nullptr;
  }

  // A `value` without one erases the key.
  absl::Status Put(const Tensor& key, Tensor value) {
    const int64_t index = BucketOf(key);
    const Bucket* before = buckets_.Get(index);
    Bucket bucket = before != nullptr ? *before : Bucket();
    size_ -= static_cast<int64_t>(std::erase_if(bucket, HasKey{&key}));
    if (value.has_value()) {
      KILN_RETURN_IF_ERROR(CheckItemCount(++size_));
      bucket.push_back({key, Item(std::move(value))});
    }
    buckets_.Set(index, bucket.empty() ? nullptr : std::make_shared<Bucket>(std::move(bucket)));
    return absl::OkStatus();
  }

  absl::Status ForEach(absl::FunctionRef<absl::Status(const Tensor&, const Tensor&)> visit) const {
    return buckets_.ForEach([&](int64_t, const Bucket& bucket) {
      for (const Entry& entry : bucket) {
        KILN_RETURN_IF_ERROR(visit(entry.key, entry.value.tensor()));
      }
      return absl::OkStatus();
    });
  }

  std::string Describe() const override { return absl::StrCat("map of ", size_, " keys"); }

  absl::StatusOr<Tensor> ZerosLike(VariantMath& /*math*/) const override {
    return Box(TensorMap());
  }

  absl::StatusOr<Tensor> Plus(const Variant& other, VariantMath& math) const override {
    const auto& addend = static_cast<const TensorMap&>(other);
    if (addend.size_ > size_) return addend.Plus(*this, math);
    TensorMap sum = *this;
    KILN_RETURN_IF_ERROR(addend.ForEach([&](const Tensor& key, const Tensor& x) -> absl::Status {
      const Tensor* there = Find(key);
      KILN_ASSIGN_OR_RETURN(Tensor total, there != nullptr ? math.Add(*there, x) : x);
      return sum.Put(key, std::move(total));
    }));
    return Box(std::move(sum));
  }

 private:
  struct Entry {
    Tensor key;
    Item value;
  };
  struct HasKey {
    bool operator()(const Entry& entry) const { return Identical(entry.key, *key); }
    const Tensor* key;
  };
  using Bucket = std::vector<Entry>;

  // Not seeded, so that the order of the keys is the same in every process.
  static int64_t BucketOf(const Tensor& key) {
    const auto hash = [](absl::string_view bytes) {
      return std::hash<std::string_view>()({bytes.data(), bytes.size()});
    };
    size_t code = key.dtype() == DType::kString ? 0 : hash(key.raw());
    for (int64_t i = 0; key.dtype() == DType::kString && i < key.size(); ++i) {
      code = code * 31 + hash(key.StringAt(i));
    }
    return static_cast<int64_t>(code % PersistentArray<Bucket>::kCapacity);
  }

  PersistentArray<Bucket> buckets_;
  int64_t size_ = 0;
};

absl::Status NoSuchKey(const Tensor& key) {
  return Invalid("the map has no key %s {%s}", Print(key.type()), PrintElements(key, 10));
}

absl::Status RunEmptyMap(HostContext& op) { return op.Output(0, Variant::Box(TensorMap())); }

absl::Status OutputMapWith(HostContext& op, TensorMap map, Tensor value) {
  KILN_RETURN_IF_ERROR(map.Put(op.Input(1), std::move(value)));
  return op.Output(0, Variant::Box(std::move(map)));
}

absl::Status RunMapInsert(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const TensorMap* map, op.ObjectInput<TensorMap>(0));
  return OutputMapWith(op, *map, op.Input(2));
}

absl::Status RunMapErase(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const TensorMap* map, op.ObjectInput<TensorMap>(0));
  if (map->Find(op.Input(1)) == nullptr) return NoSuchKey(op.Input(1));
  return OutputMapWith(op, *map, Tensor());
}

absl::Status RunMapLookup(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const TensorMap* map, op.ObjectInput<TensorMap>(0));
  const Tensor* value = map->Find(op.Input(1));
  return value != nullptr ? op.Output(0, *value) : NoSuchKey(op.Input(1));
}

absl::Status RunMapHasKey(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const TensorMap* map, op.ObjectInput<TensorMap>(0));
  return op.Output(0, Flag(map->Find(op.Input(1)) != nullptr));
}

absl::Status RunMapSize(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const TensorMap* map, op.ObjectInput<TensorMap>(0));
  return op.Output(0, Tensor::FromInts({DType::kI32}, {map->size()}));
}

absl::Status RunMapStackKeys(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const TensorMap* map, op.ObjectInput<TensorMap>(0));
  if (map->size() == 0) return Invalid("cannot stack the keys of an empty map");
  Tensors keys;
  KILN_RETURN_IF_ERROR(map->ForEach([&](const Tensor& key, const Tensor&) {
    keys.push_back(key);
    return absl::OkStatus();
  }));
  KILN_ASSIGN_OR_RETURN(Tensor stacked, StackItems(keys));
  return op.Output(0, std::move(stacked));
}

constexpr char kKeys[] = "key_dtype: {numeric, complex, bool, string}";
constexpr char kEntries[] =
    "key_dtype: {numeric, complex, bool, string}; value_dtype: {any, complex}";

constexpr OpDef kOps[] = {
    {"ZerosLike", "x: T -> y: T", "T: {variant}", RunZerosLike},
    {"AddN", "inputs: N*T -> sum: T", "N: int; T: {variant}", RunAddN},
    {"OptionalNone", "-> optional: variant", "", RunOptionalNone},
    {"OptionalFromValue", "components: Toutput_types -> optional: variant", "Toutput_types: types",
     RunOptionalFromValue},
    {"OptionalHasValue", "optional: variant rank 0 -> has_value: bool", "", RunOptionalHasValue},
    {"OptionalGetValue", "optional: variant rank 0 -> components: output_types",
     "output_types: types; output_shapes: shapes", RunOptionalGetValue},
    {"EmptyTensorMap", "-> handle: variant", "", RunEmptyMap},
    {"TensorMapInsert",
     "input_handle: variant rank 0, key: key_dtype, value: value_dtype -> output_handle: variant",
     kEntries, RunMapInsert},
    {"TensorMapErase", "input_handle: variant rank 0, key: key_dtype -> output_handle: variant",
     kKeys, RunMapErase},
    {"TensorMapLookup", "input_handle: variant rank 0, key: key_dtype -> value: value_dtype",
     kEntries, RunMapLookup},
    {"TensorMapHasKey", "input_handle: variant rank 0, key: key_dtype -> has_key: bool", kKeys,
     RunMapHasKey},
    {"TensorMapSize", "input_handle: variant rank 0 -> size: int32", "", RunMapSize},
    {"TensorMapStackKeys", "input_handle: variant rank 0 -> keys: key_dtype", kKeys,
     RunMapStackKeys},
};

}  // namespace

OpTable VariantOps() { return kOps; }

}  // namespace kiln
