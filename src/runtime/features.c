#include "runtime/features.h"

#include "runtime/client.h"
#include "runtime/native/native.h"

#include <string.h>

typedef enum { UNKNOWN, ABSENT, PRESENT } Answer;

static Answer answer(bool is_present) { return is_present ? PRESENT : ABSENT; }

static bool is_named(Bytes name, const char *text) {
  return name.size == strlen(text) && memcmp(name.at, text, name.size) == 0;
}

// A plugin does not say what its device's matrix unit takes.
static bool multiplies(const sy_client *client, Dtype dtype) {
  if (client->slice) return chip_matrix_rate(&client->slice->chip, dtype) > 0;
  if (client->backend != &native_backend) return false;
  if (dtype == DTYPE_BF16) return client->isa == ISA_AVX512_BF16;
  if (dtype == DTYPE_S8) return client->isa == ISA_AVX512_VNNI || client->isa == ISA_AVX512_BF16;
  return dtype == DTYPE_F32 || dtype == DTYPE_F64;
}

static Answer look_up(const sy_device *device, Bytes name) {
  static const char matrix[] = "matrix_";
  const sy_client *client = device->client;
  bool is_native = client->backend == &native_backend;
  if (is_named(name, "host")) return answer(is_native && !client->slice);
  if (is_named(name, "tpu")) return answer(client->slice || !strncmp(device->info.kind, "TPU", 3));
  if (is_named(name, "virtual")) return answer(device->info.is_virtual);
  if (is_named(name, "real")) return answer(!device->info.is_virtual);
  if (is_named(name, "preemption")) return answer(is_native);
  for (Isa isa = 0; isa < ISA_COUNT; isa++)
    if (is_named(name, isa_name(isa)))
      return answer(is_native && isa <= client->isa && isa_is_supported(isa));
  size_t skipped = sizeof matrix - 1;
  bool is_matrix = name.size > skipped && !memcmp(name.at, matrix, skipped);
  if (is_matrix) name = (Bytes){name.at + skipped, name.size - skipped};
  for (Dtype dtype = DTYPE_PRED; dtype < DTYPE_COUNT; dtype++) {
    if (!is_named(name, dtype_name(dtype))) continue;
    if (is_matrix) return answer(multiplies(client, dtype));
    return answer(client->slice ? tpu_has_dtype(dtype) : is_native);
  }
  return UNKNOWN;
}

sy_status device_check_features(const sy_device *device, const char *names) {
  while (names && *(names += strspn(names, ", "))) {
    int length = (int)strcspn(names, ", ");
    Answer found = look_up(device, (Bytes){names, (size_t)length});
    if (found == UNKNOWN)
      return sy_status_make(SY_INVALID_ARGUMENT,
                            "\"%.*s\" is not a feature; expected host, tpu, virtual, real, "
                            "preemption, or a name like avx2, c128 or matrix_s8",
                            length, names);
    if (found == ABSENT)
      return sy_status_make(SY_FAILED_PRECONDITION, "a %s device lacks the feature %.*s",
                            device->info.kind, length, names);
    names += length;
  }
  return NULL;
}
