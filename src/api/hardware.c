#include "api/held.h"
#include "pjrt/backend.h"
#include "pjrt/plugin_name.h"
#include "systolic_hardware.h"
#include "tpu/discovery.h"

#include <stdio.h>
#include <stdlib.h>

sy_status sy_client_create_for_topology(const char *name, const char *topology,
                                        sy_client **out_client) {
  if (!name) name = getenv("SYSTOLIC_DEVICE");
  if (!name || !names_a_plugin(name))
    return sy_status_make(
        SY_INVALID_ARGUMENT,
        "a topology is for the device tpu or pjrt:PATH, not for %s; a virtual TPU "
        "is named by its own, as in v5e:4x4",
        name && *name ? name : "host");
  if (!topology) return sy_status_make(SY_INVALID_ARGUMENT, "the topology is NULL");
  return client_create(&pjrt_backend, &(DeviceRequest){name, topology}, out_client);
}

const char *sy_client_plugin(const sy_client *client) {
  return client->connection ? client->connection->description : NULL;
}

typedef struct {
  Arena *arena;
  sy_tpu_host *host;
  AttachedChips chips;
  LIST(const char *) warnings;
} Survey;

static void count_workers(void *context) {
  Survey *s = context;
  sy_tpu_host *host = s->host;
  const Slice *slice = slice_from_name(s->arena, host->accelerator_type);
  if (!s->chips.count) return;
  const char *kind = s->chips.at[0].chip->kind;
  if (strcmp(slice->chip.kind, kind) != 0)
    fail(s->arena, SY_INVALID_ARGUMENT, "%s is a slice of %s, but the chips here are %s",
         slice->name, slice->chip.kind, kind);
  host->worker_count = (int)ceil_div(slice->chip_count, s->chips.count);
}

// libtpu has the last word on its own variables, so a contradiction is shown and not refused.
static void check_identity(Survey *s) {
  sy_tpu_host *host = s->host;
  sy_status status = host->accelerator_type ? arena_guard(s->arena, count_workers, s) : NULL;
  if (status) {
    char message[256];
    snprintf(message, sizeof message, "%s", sy_status_message(status));
    sy_status_free(status);
    PUSH(s->arena, &s->warnings, arena_format(s->arena, "TPU_ACCELERATOR_TYPE: %s", message));
  }
  if (host->worker_count && host->worker >= host->worker_count)
    PUSH(s->arena, &s->warnings,
         arena_format(s->arena, "TPU_WORKER_ID is %d, but %s has %d worker%s", host->worker,
                      host->accelerator_type, host->worker_count,
                      host->worker_count == 1 ? "" : "s"));
}

static const char *survey_text(const Survey *s) {
  const sy_tpu_host *host = s->host;
  Text text = {s->arena};
  if (host->name) text_format(&text, "name     %s\n", host->name);
  if (host->accelerator_type) text_format(&text, "slice    %s\n", host->accelerator_type);
  if (host->worker >= 0)
    text_format(&text, "worker   %d%s\n", host->worker,
                host->worker_count ? arena_format(s->arena, " of %d", host->worker_count) : "");
  text_format(&text, "libtpu   %s\n", host->library ? host->library : "not found");
  for (int i = 0; i < host->chip_count; i++) {
    const sy_tpu_chip *chip = &host->chips[i];
    text_format(&text, "chip %-3d %s, %d core%s, PCI %s, %s%s\n", i, chip->kind, chip->core_count,
                chip->core_count == 1 ? "" : "s", chip->address,
                chip->path ? chip->path : "no device file", chip->is_visible ? "" : ", hidden");
  }
  EACH (warning, s->warnings) text_format(&text, "warning  %s\n", *warning);
  return text_string(&text);
}

static void survey(Arena *arena, void *object, const void *nothing) {
  (void)nothing;
  Survey s = {arena, object, find_tpu_chips(arena)};
  sy_tpu_chip *chips = NEW(arena, sy_tpu_chip, s.chips.count);
  EACH (chip, s.chips)
    chips[chip->index] = (sy_tpu_chip){chip->chip->kind, chip->address, chip->path,
                                       chip->chip->cores_per_chip, chip->is_visible};
  TpuIdentity identity = find_tpu_identity(arena);
  *s.host = (sy_tpu_host){s.chips.count,
                          chips,
                          arena_text(arena, find_libtpu(arena)),
                          arena_text(arena, identity.name),
                          arena_text(arena, identity.accelerator_type),
                          identity.worker};
  check_identity(&s);
  s.host->text = survey_text(&s);
}

sy_status sy_tpu_host_describe(sy_tpu_host **out_host) {
  void *host;
  TRY(held_make(sizeof(sy_tpu_host), survey, NULL, &host));
  *out_host = host;
  return NULL;
}

void sy_tpu_host_release(sy_tpu_host *host) { held_release(host); }
