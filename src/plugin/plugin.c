#include "plugin/plugin.h"

#include <pthread.h>

static PJRT_Error *initialize(PJRT_Plugin_Initialize_Args *args) {
  (void)args;
  return NULL;
}

// Stating a version of StableHLO keeps the ops that JAX sends the same from release to release.
// The next gives dots block scales and sparsity, which we do not read.
static PJRT_Error *get_attributes(PJRT_Plugin_Attributes_Args *args) {
  static const char name[] = "stablehlo_current_version";
  static const int64_t version[] = {1, 25, 0};
  static const PJRT_NamedValue attribute = {
      sizeof attribute,
      .name = name,
      .name_size = sizeof name - 1,
      .type = PJRT_NamedValue_kInt64List,
      .int64_array_value = version,
      .value_size = COUNT_OF(version),
  };
  args->attributes = &attribute;
  args->num_attributes = 1;
  return NULL;
}

// Callers do not check a slot before they call it.
static PJRT_Error *unimplemented(void *args) {
  (void)args;
  return error_from_status(
      sy_status_make(SY_UNIMPLEMENTED, "Systolic does not provide this function of PJRT"));
}

static PJRT_Api api = {
    .struct_size = sizeof api,
    .pjrt_api_version = {sizeof(PJRT_Api_Version), NULL, PJRT_API_MAJOR, PJRT_API_MINOR},
#define FUNCTION(name, ...)
#define VOID_FUNCTION(name, ...)
#define OTHER(name) .PJRT_##name = unimplemented,
#include "pjrt/functions.def"
};

static void fill_api(void) {
  api.PJRT_Plugin_Initialize = initialize;
  api.PJRT_Plugin_Attributes = get_attributes;
  add_error_functions(&api);
  add_event_functions(&api);
  add_client_functions(&api);
  add_device_functions(&api);
  add_buffer_functions(&api);
  add_copy_functions(&api);
  add_compile_functions(&api);
  add_inspection_functions(&api);
  add_listing_functions(&api);
  add_launch_functions(&api);
  add_stream_functions(&api);
  add_layout_functions(&api);
  add_ffi_functions(&api);
}

const PJRT_Api *GetPjrtApi(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_api);
  return &api;
}
