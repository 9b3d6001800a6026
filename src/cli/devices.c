// systolic devices: lists the devices that a name stands for.
#include "cli/cli.h"
#include "systolic_estimate.h"
#include "systolic_hardware.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void print_device(const sy_device_info *device, bool is_plugin) {
  printf("%d: %s", device->id, device->kind);
  if (!is_plugin)
    printf(" (%s, %d thread%s)", device->isa, device->threads, device->threads == 1 ? "" : "s");
  else if (device->core_count)
    printf(" at (%d,%d,%d), core %d", device->coords[0], device->coords[1], device->coords[2],
           device->core_on_chip);
  if (is_plugin && !device->is_local) printf(", of process %d", device->process);
  putchar('\n');
}

// It comes before libtpu is loaded, so it is there to read if that fails.
static sy_status print_tpu_host(void) {
  sy_tpu_host *host;
  TRY(sy_tpu_host_describe(&host));
  fputs(host->text, stdout);
  fflush(stdout);
  sy_tpu_host_release(host);
  return NULL;
}

static sy_status list_client_devices(const Options *options) {
  const char *name = options->device ? options->device : getenv("SYSTOLIC_DEVICE");
  if (name && !strncasecmp(name, "tpu", strcspn(name, "?")) && strcspn(name, "?") == strlen("tpu"))
    TRY(print_tpu_host());
  sy_client *client;
  TRY(sy_client_create(options->device, &client));
  const char *plugin = sy_client_plugin(client);
  if (plugin) printf("plugin   %s\n", plugin);
  for (int i = 0; i < sy_client_device_count(client); i++)
    print_device(sy_device_describe(sy_client_device(client, i)), plugin);
  sy_client_release(client);
  return NULL;
}

sy_status devices_command(const Options *options) {
  sy_slice_info *slice;
  sy_status status = sy_slice_describe(options->device, &slice);
  if (status && sy_status_code(status) == SY_NOT_FOUND && !options->json) {
    sy_status_free(status);
    return list_client_devices(options);
  }
  TRY(status);
  if (options->json)
    puts(slice->json);
  else
    fputs(slice->text, stdout);
  sy_slice_release(slice);
  return NULL;
}
