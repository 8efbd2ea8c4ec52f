// A plugin with one op, which smooths the tensors of successive runs:
//
//     mean = decay * mean + (1 - decay) * x
#include <graphkiln/plugin.h>
#include <stdlib.h>

typedef struct {
  float decay;
  int64_t size;
  float* mean;  // Null before the first run.
} State;

static void* Create(KilnCall* call) {
  const KilnTensor attr = call->attr(call, "decay");
  const float decay = *(const float*)attr.data;
  if (!(decay >= 0 && decay <= 1)) {
    call->fail(call, KILN_INVALID_ARGUMENT, "expected a decay from 0 to 1");
    return NULL;
  }
  State* state = calloc(1, sizeof(State));
  if (state == NULL) {
    call->fail(call, KILN_RESOURCE_EXHAUSTED, "out of memory");
  } else {
    state->decay = decay;
  }
  return state;
}

static void Compute(void* opaque, KilnCall* call) {
  State* state = opaque;
  const KilnTensor x = call->input(call, 0);
  if (state->mean == NULL) {
    state->size = x.size;
    state->mean = calloc(x.size + 1, sizeof(float));
  }
  if (state->mean == NULL) {
    call->fail(call, KILN_RESOURCE_EXHAUSTED, "out of memory");
  } else if (x.size != state->size) {
    call->fail(call, KILN_INVALID_ARGUMENT, "expected as many elements as in the first run");
  }
  float* output = call->output(call, 0, x.rank, x.dims);
  const float* values = x.data;
  for (int64_t i = 0; output != NULL && i < x.size; ++i) {
    output[i] = state->mean[i] = state->decay * state->mean[i] + (1 - state->decay) * values[i];
  }
}

static void Destroy(void* opaque) {
  State* state = opaque;
  free(state->mean);
  free(state);
}

static const KilnOp kOps[] = {{
    .name = "RunningMean",
    .args = "x: float32 -> mean: float32",
    .attrs = "decay: float = 0.9",
    .flags = KILN_STATEFUL,
    .create = Create,
    .compute = Compute,
    .destroy = Destroy,
}};

const KilnPlugin kiln_plugin = {KILN_PLUGIN_VERSION, 1, kOps};
