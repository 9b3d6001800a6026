#include "targets.h"

#include "base/table.h"
#include "formats/jax_export.h"
#include "formats/mlir/mlir.h"
#include "formats/npy.h"
#include "runtime/cache/container.h"
#include "runtime/client.h"
#include "runtime/native/native.h"
#include "systolic_cache.h"
#include "systolic_estimate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_OPENED_DEVICES = 512 };

// ---- Programs -----------------------------------------------------------------------------------

static void run_any_program(Bytes input) {
  sy_program *program = NULL;
  sy_status_free(sy_program_parse(input.at, input.size, "input", NULL, &program));
  if (program) exercise_program(program, hash_bytes(input.at, input.size, 0));
  sy_program_release(program);
}

// A portable artifact, alone or in a jax.export file.
static void run_bytecode(Bytes input) {
  if (mlir_is_bytecode(input) || is_jax_export(input)) run_any_program(input);
}

// ---- Files --------------------------------------------------------------------------------------

// The path of a file in memory that holds the input, until the next call.
static const char *as_file(Bytes input) {
  static char path[32];
  static int descriptor;
  if (!descriptor) descriptor = memfd_create("input", MFD_CLOEXEC);
  if (ftruncate(descriptor, 0) || pwrite(descriptor, input.at, input.size, 0) < 0) abort();
  snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  return path;
}

static sy_client *host(void) {
  static sy_client *client;
  if (!client && sy_client_create("host", &client)) abort();
  return client;
}

// Few changes would get past the checksum, so it is mended.
static void run_container(Bytes input) {
  enum { CHECKSUM_AT = 16, BODY_AT = 24 };
  if (input.size < BODY_AT) return run_any_program(input);
  if (!is_container(input)) return;
  char *mended = memcpy(malloc(input.size), input.at, input.size);
  uint64_t checksum = hash_bytes(mended + BODY_AT, input.size - BODY_AT, 0);
  memcpy(mended + CHECKSUM_AT, &checksum, sizeof checksum);
  input.at = mended;
  run_any_program(input);
  sy_executable *executable = NULL;
  sy_status_free(sy_compile_file(host(), as_file(input), NULL, &executable));
  sy_executable_release(executable);
  char *description = NULL;
  sy_status_free(sy_inspect_file(as_file(input), false, &description));
  sy_text_release(description);
  free(mended);
}

static void run_tensors(Bytes input) {
  sy_tensors *tensors = NULL;
  sy_status_free(sy_tensors_load(sy_client_device(host(), 0), as_file(input), &tensors));
  for (int i = 0; tensors && i < sy_tensors_count(tensors); i++) {
    sy_buffer *buffer = sy_tensors_buffer(tensors, i), *copy = NULL;
    sy_status_free(sy_buffer_copy(buffer, sy_buffer_device(buffer), &copy));
    sy_buffer_release(copy);
  }
  sy_tensors_release(tensors);
}

typedef struct {
  Arena arena;
  Bytes input;
} Attempt;

static void attempt(void (*body)(void *), Bytes input) {
  Attempt attempt = {.input = input};
  sy_status_free(arena_guard(&attempt.arena, body, &attempt));
  arena_release(&attempt.arena);
}

// A mapped file would hide from AddressSanitizer a read just past its end.
static void read_npy_in_place(void *context) {
  Attempt *a = context;
  Tensor tensor = npy_read(&a->arena, a->input);
  arena_copy(&a->arena, tensor.data, (size_t)shape_bytes(tensor.shape));
}

static void run_npy(Bytes input) {
  attempt(read_npy_in_place, input);
  run_tensors(input);
}

// ---- Devices ------------------------------------------------------------------------------------

// It goes to the native backend alone, so that no name can load a library or look for hardware.
static void open_named_device(void *context) {
  Attempt *a = context;
  const char *name = arena_string(&a->arena, a->input.at, a->input.size);
  if (strcasestr(name, ".json")) return;
  if (names_a_slice(name)) {
    if (slice_from_name(&a->arena, name)->device_count > MOST_OPENED_DEVICES) return;
    sy_slice_info *slice = NULL;
    sy_status_free(sy_slice_describe(name, &slice));
    sy_slice_release(slice);
  }
  sy_client *client = NULL;
  sy_status_free(client_create(&native_backend, &(DeviceRequest){name}, &client));
  sy_client_release(client);
}

static void read_slice_file(void *context) {
  Attempt *a = context;
  const Slice *slice = slice_from_file(&a->arena, as_file(a->input));
  slice_place(slice, slice->device_count - 1);
  slice_neighbours(&a->arena, slice);
}

static void run_device(Bytes input) {
  attempt(input.size && *input.at == '{' ? read_slice_file : open_named_device, input);
}

// Targets that share a function differ in their seeds, from which it tells the format.
const FuzzTarget *find_target(const char *name) {
  static const FuzzTarget targets[] = {
      {"hlo", run_any_program, true},
      {"stablehlo", run_any_program, true},
      {"bytecode", run_bytecode},
      {"container", run_container},
      {"npy", run_npy},
      {"safetensors", run_tensors, true},
      {"device", run_device, true},
  };
  for (int i = 0; i < COUNT_OF(targets); i++)
    if (strcmp(targets[i].name, name) == 0) return &targets[i];
  return NULL;
}
