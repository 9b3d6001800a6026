// One custom call in a program, bound to its handler.
#include "graph/dtype.h"
#include "pjrt/types.h"
#include "plugin/ffi.h"

#include <stdlib.h>

// The version that a custom call states if it follows the typed interface.
enum { TYPED_FFI = 4 };

typedef struct {
  Arena arena;
  const sy_call *call;
  Stages stages;
  XLA_FFI_Attrs attrs;
  int *types; // Of the arrays: all are buffers.
  HandlerState instance;
} Site;

// Runs the stages from `first` to `last` that the handler has. `data` may be NULL.
static sy_status run_stages(const Site *site, XLA_FFI_ExecutionContext *context, void *const *data,
                            int first, int last) {
  const sy_call *call = site->call;
  int count = call->operand_count + call->result_count;
  XLA_FFI_Buffer *buffers = malloc((size_t)count * (sizeof *buffers + sizeof(void *)) + 1);
  if (!buffers) return status_out_of_memory();
  void **pointers = (void **)(buffers + count);
  for (int i = 0; i < count; i++) {
    sy_shape shape = call->shapes[i];
    buffers[i] =
        (XLA_FFI_Buffer){sizeof *buffers, .dtype = dtype_to_ffi(shape.dtype),
                         .data = data ? data[i] : NULL, .rank = shape.rank, .dims = shape.dims};
    pointers[i] = &buffers[i];
  }
  XLA_FFI_CallFrame frame = {
      .ctx = context,
      .args = {sizeof frame.args, NULL, call->operand_count, site->types, pointers},
      .rets = {sizeof frame.rets, NULL, call->result_count, site->types,
               pointers + call->operand_count},
      .attrs = site->attrs,
  };
  sy_status status = NULL;
  for (frame.stage = first; frame.stage <= last && !status; frame.stage++)
    if (site->stages.at[frame.stage]) status = ffi_invoke(site->stages.at[frame.stage], &frame);
  free(buffers);
  return status;
}

static sy_status run_site(void *state, void *launch, const sy_call *call, void *const *data) {
  const sy_device *device = ((const LaunchContext *)launch)->devices[call->device];
  const Site *site = state;
  XLA_FFI_ExecutionContext context = {sy_device_describe(device)->id, launch, {site->instance}};
  sy_status status = run_stages(site, &context, data, XLA_FFI_ExecutionStage_PREPARE,
                                XLA_FFI_ExecutionStage_EXECUTE);
  ffi_discard_state(context.states[XLA_FFI_ExecutionStage_INITIALIZE]);
  ffi_discard_state(context.states[XLA_FFI_ExecutionStage_PREPARE]);
  return status;
}

static void release_site(void *state) {
  Site *site = state;
  ffi_discard_state(site->instance);
  arena_release(&site->arena);
  free(site);
}

static void instantiate(void *state) {
  Site *site = state;
  Arena *arena = &site->arena;
  const sy_call *call = site->call;
  if (call->api_version != TYPED_FFI)
    fail(arena, SY_UNIMPLEMENTED,
         "the call has API version %d; only the typed FFI (%d) is supported", call->api_version,
         TYPED_FFI);
  site->types = NEW(arena, int, call->operand_count + call->result_count);
  for (int i = 0; i < call->operand_count + call->result_count; i++) {
    sy_dtype dtype = call->shapes[i].dtype;
    if (dtype != SY_PRED && dtype_bits((Dtype)dtype) % 8)
      fail(arena, SY_UNIMPLEMENTED, "handlers expect %s packed, and Systolic does not pack it",
           sy_dtype_name(dtype));
    site->types[i] = XLA_FFI_ArgType_BUFFER;
  }
  site->attrs = ffi_read_attributes(arena, (Bytes){call->config, call->config_size});

  XLA_FFI_ExecutionContext context = {0};
  int stage = XLA_FFI_ExecutionStage_INSTANTIATE;
  sy_status status = run_stages(site, &context, NULL, stage, stage);
  site->instance = context.states[stage];
  arena_require(arena, status);
}

sy_status bind_ffi_call(const sy_call *call, sy_handler *out_handler) {
  Stages stages = ffi_find_handler(call->target);
  if (!stages.at[XLA_FFI_ExecutionStage_EXECUTE]) return NULL;
  Site *site = malloc(sizeof *site);
  if (!site) return status_out_of_memory();
  *site = (Site){.call = call, .stages = stages};
  sy_status status = arena_guard(&site->arena, instantiate, site);
  if (status)
    release_site(site);
  else
    *out_handler = (sy_handler){run_site, site, release_site};
  return status_prefix(status, "custom call \"%s\"", call->target);
}
