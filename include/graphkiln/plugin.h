/* Custom ops for graphkiln, in C. A shared library defines `kiln_plugin`, and `--plugin` loads it.
 * It links nothing of graphkiln's. docs/plugins.md is the guide. */
/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming) */
#ifndef GRAPHKILN_PLUGIN_H_
#define GRAPHKILN_PLUGIN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A later release still loads a plugin of an earlier version. */
#define KILN_PLUGIN_VERSION 1

/* Some of TensorFlow's DataType numbers. Any other that is plain data may be used too. */
enum {
  KILN_FLOAT32 = 1,
  KILN_FLOAT64 = 2,
  KILN_INT32 = 3,
  KILN_UINT8 = 4,
  KILN_INT16 = 5,
  KILN_INT8 = 6,
  KILN_INT64 = 9,
  KILN_BOOL = 10
};

/* Some of gRPC's status codes. Any other may be used too. */
enum {
  KILN_INVALID_ARGUMENT = 3,
  KILN_RESOURCE_EXHAUSTED = 8,
  KILN_FAILED_PRECONDITION = 9,
  KILN_UNIMPLEMENTED = 12
};

/* Dense and row-major. It may be read until the function that got it returns, and never written. */
typedef struct KilnTensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* dims;
  int64_t size; /* The product of the dims. */
  const void* data;
} KilnTensor;

/* One call of `create` or `compute`. Each function takes the call itself first. One that is misused
 * fails the call, and gives zeros. */
typedef struct KilnCall KilnCall;
struct KilnCall {
  /* Every attribute comes as a tensor: an int as int64, a float as float32, a bool as bool and a
   * type as int32, each a scalar or for a list a vector; a string as a vector of uint8. */
  KilnTensor (*attr)(KilnCall* call, const char* name);

  /* These three are for `compute`. Lists count as their elements. */
  KilnTensor (*input)(KilnCall* call, int32_t index);
  /* Makes an output, of zeros and of its declared dtype. Null if the call has failed. */
  void* (*output)(KilnCall* call, int32_t index, int32_t rank, const int64_t* dims);
  /* Nonzero if the run was cancelled, which fails the call. Long work should ask now and then. */
  int32_t (*interrupted)(KilnCall* call);

  /* The first failure of a call is reported, with the node's name. The message is copied. */
  void (*fail)(KilnCall* call, int32_t code, const char* message);

  int32_t num_inputs;
  int32_t num_outputs;
};

/* The op has an effect, or its outputs depend on more than its inputs. The calls for one node then
 * take turns. Otherwise `compute` may run on several threads at once, with the same state. */
#define KILN_STATEFUL 1u

typedef struct KilnOp {
  const char* name;  /* "ScaledSum" */
  const char* args;  /* "x: T, weights: T rank 1 -> sum: T" */
  const char* attrs; /* "T: {float32, float64}; scale: float = 1" */
  uint32_t flags;

  /* Optional. Makes the state of one node in one session, before its first `compute`. If it fails,
   * `destroy` is not called, and the next run tries again. */
  void* (*create)(KilnCall* call);
  /* Must make every output, or fail. */
  void (*compute)(void* state, KilnCall* call);
  /* Optional. */
  void (*destroy)(void* state);
} KilnOp;

typedef struct KilnPlugin {
  uint32_t version; /* KILN_PLUGIN_VERSION */
  uint32_t num_ops;
  const KilnOp* ops;
} KilnPlugin;

__attribute__((visibility("default"))) extern const KilnPlugin kiln_plugin;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */

#endif /* GRAPHKILN_PLUGIN_H_ */
