#include "compiler/ops/ops_page.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/quantized.h"
#include "compiler/ops/registry.h"

namespace kiln {
namespace {

constexpr char kIntroduction[] = R"(# Supported ops

graphkiln runs the %d ops below, with TensorFlow's attributes and defaults. A run that
needs another op fails with UNIMPLEMENTED and names the node; `kiln inspect MODEL` lists such ops.

This page is generated from the tables in `compiler/ops/`, and a test fails when it is stale. To
regenerate it:

```sh
ninja -C build ops_page && build/bin/ops_page > docs/ops.md
```

| Column | Meaning |
|-|-|
| Types | What each type attribute may be. `floats` are float16, bfloat16, float32 and float64; `signed` and `unsigned` are the integers of 8 to 64 bits; `numeric` is all of those; `complex` is complex64 and complex128; `quantized` are qint8, quint8, qint16, quint16 and qint32; `any` is all of those, bool, string, resource and variant |
| Attributes | The other attributes that are read. The rest, such as `use_cudnn_on_gpu`, are ignored |
| Shape inputs | Inputs whose values decide a shape. Each new value costs a new plan |

## Differences from TensorFlow

- An If or While needs all of its inputs, even those that only its unread outputs use. A function
  that is called by name and has a loop of Enter and Exit nodes is refused if it has an effect that
  no result needs.
- An op takes complex and quantized tensors only where its row says so. [Quantization](quantization.md)
  lists the differences in the quantized ops.
- Convolution and pooling take channels-first formats, groups and dilations in every combination,
  including those that TensorFlow's CPU kernels refuse. `NCHW_VECT_C` pooling is not supported.
- Where TensorFlow's kernels disagree with each other, graphkiln follows oneDNN's: 3-D convolution
  and pooling pad `SAME` as the 2-D ops do, and `MaxPool3D` skips NaN as `MaxPool` does.
- `MaxPool3DGrad` is the exception: as in TensorFlow's own kernel, every element within 1e-5 of a
  window's maximum gets its gradient. oneDNN's gives it only to the first.
- `Gradients` is graphkiln's own op: see [Training](training.md).
- Pooling refuses a stride over channels unless the window matches it.
- The strings of one result take at most `--max-tensor-bytes`, at 40 bytes and the text. Those that an
  op makes or parses, and does not just move, also take at most 2 GiB.
- Text is decoded from UTF-8, UTF-16 and UTF-32 (`-BE` or `-LE`), ISO-8859-1 and US-ASCII. Other
  encodings and `UnicodeScript` need ICU's tables, and are not supported. Case follows the Unicode
  version of utf8proc, 15.0 in Debian 12.
- Images are PNG or JPEG, of under 2^29 pixels. GIF and BMP are not supported. The pixels that
  `try_recover_truncated` makes up may differ from TensorFlow's.
- The crosses refuse sparse features whose rows are out of order, and the parsers a key that is asked
  for twice.
- `PyFunc`, `PyFuncStateless` and `EagerPyFunc` are refused: a graph does not hold their code.
- A list, tensor array, stack or map holds at most 16,777,216 elements. A list's `element_shape` binds
  every element that is scattered into it. Only the V3 forms of the `TensorArray` ops are supported.
- `RaggedTensorFromVariant` gives whole row splits for three or more axes, where TensorFlow's
  stop short.
- `Print` and `PrintV2` write to the standard error of `kilnd` or `kiln`, whatever stream they name,
  and refuse `file://`.
- `CumulativeLogsumexp` propagates NaN.
- `TopK` always sorts, and ranks NaN above every number, as `NthElement` does.
- What TensorFlow leaves uninitialised is zero: the rows that `DynamicStitch` skips, and a sparse
  segment gradient of no indices.
- `SparseDenseCwiseDiv` refuses an integer divisor of zero, and `EditDistance` unsorted rows.
- `RaggedRange` takes deltas between -1 and 1, which TensorFlow 2.22 refuses as zero.
- A sparse tensor has at most 64 axes, and a CTC beam search visits at most 4,194,304 prefixes.
- `InplaceAdd`, `InplaceSub` and `InplaceUpdate` return a new tensor and leave their input as it was.
- [State](state.md) lists the differences in variables, tables and random ops.
- A resize takes and gives at most 4,194,304 pixels a side.
- Fourier transforms, decompositions and special functions compute in float64 and round once.
- A Fourier transform has at most 4,194,304 points along an axis.
- Decompositions and solvers take matrices of at most 16,777,216 elements: up to 4,096 a side, but
  2,048 for a square `SelfAdjointEigV2` and 810 for a square `Svd`.
- `TridiagonalSolve` with `perturb_singular` perturbs only the pivots that are zero.
- `Mfcc` refuses an upper frequency limit beyond its spectrogram, and more than 1,024 channels.
- `DecodeWav` skips every chunk that it does not need.
- In a text GraphDef, a complex constant must be given as `tensor_content`.
)";

using DTypes = std::vector<DType>;

DTypes Members(bool (*belongs)(DType)) {
  DTypes members;
  for (uint8_t number = 0; DType{number} != DType::kToken; ++number) {
    if (belongs(DType{number})) members.push_back(DType{number});
  }
  return members;
}

// Names the widest groups that `dtypes` covers, and then the rest.
std::string Summarize(DTypes dtypes) {
  constexpr std::pair<const char*, bool (*)(DType)> kGroups[] = {
      {"any", [](DType dtype) { return SizeOf(dtype) > 0; }},
      {"complex", IsComplex},
      {"quantized", IsQuantized},
      {"numeric", [](DType dtype) { return IsNumeric(dtype) && !IsQuantized(dtype); }},
      {"floats", IsFloat},
      {"signed", [](DType dtype) { return IsSigned(dtype) && !IsQuantized(dtype); }},
      {"unsigned", [](DType dtype) { return IsUnsigned(dtype) && !IsQuantized(dtype); }},
  };
  std::vector<std::string> names;
  for (const auto& [name, belongs] : kGroups) {
    if (std::ranges::count_if(dtypes, belongs) < std::ssize(Members(belongs))) continue;
    names.emplace_back(name);
    std::erase_if(dtypes, belongs);
  }
  for (const DType dtype : dtypes) names.push_back(Name(dtype));
  return absl::StrJoin(names, ", ");
}

std::string Row(const OpInfo& op) {
  std::vector<std::string> types;
  std::vector<std::string> attrs;
  std::vector<std::string> shape_inputs;
  for (const AttrSpec& attr : op.signature.attrs) {
    if (attr.dtypes.empty()) {
      attrs.push_back(attr.name);
    } else {
      types.push_back(absl::StrCat(attr.name, ": ", Summarize(attr.dtypes)));
    }
  }
  for (const ArgSpec& input : op.signature.inputs) {
    if (input.use == InputUse::kConstant) shape_inputs.push_back(input.name);
  }
  return absl::StrFormat("| `%s` | %s | %s | %s |\n", op.def->name, absl::StrJoin(types, "; "),
                         absl::StrJoin(attrs, ", "), absl::StrJoin(shape_inputs, ", "));
}

}  // namespace

std::string OpsPage() {
  std::set<absl::string_view> names;
  for (const OpInfo& op : AllOps()) {
    if (op.def->name[0] != '_') names.insert(op.def->name);
  }
  std::string page = absl::StrFormat(kIntroduction, names.size());
  absl::string_view family;
  for (const OpInfo& op : AllOps()) {
    if (op.def->name[0] == '_') continue;
    if (family != op.family) {
      family = op.family;
      absl::StrAppend(&page, "\n## ", family,
                      "\n\n| Op | Types | Attributes | Shape inputs |\n|-|-|-|-|\n");
    }
    page += Row(op);
  }
  return page;
}

}  // namespace kiln
