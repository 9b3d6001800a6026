// Real accelerators, reached through PJRT plugins. The conventions are those of systolic.h.
//
// sy_client_create opens them by name: "tpu" for libtpu, or "pjrt:PATH" for any plugin, where PATH
// is the library or a .json file with "library_path" and "create_options". Either name may end in
// create options: "pjrt:./cpu.so?cpu_device_count=4&asynchronous=false".
#ifndef SYSTOLIC_HARDWARE_H
#define SYSTOLIC_HARDWARE_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

// A client of the plugin `name` that compiles for devices which need not be attached. It holds no
// buffers and runs nothing. For "tpu", `topology` is a slice such as "v5e:4x4" or "v4-32"; any
// other plugin gets it as it is, with the create options.
SY_FALLIBLE sy_client_create_for_topology(const char *name, const char *topology,
                                          sy_client **out_client);

// The plugin's platform and versions, for people; NULL for host and virtual devices.
SY_API const char *sy_client_plugin(const sy_client *client);

typedef struct sy_tpu_chip {
  const char *kind;    // "TPU v5 lite"
  const char *address; // On the PCI bus: "0000:00:04".
  const char *path;    // "/dev/accel0" or "/dev/vfio/0"; NULL if no driver has made one.
  int core_count;
  bool is_visible; // As TPU_VISIBLE_CHIPS, or else TPU_VISIBLE_DEVICES, says.
} sy_tpu_chip;

// This machine's TPUs, as sysfs and the environment show them. Missing strings are NULL.
typedef struct sy_tpu_host {
  int chip_count;
  const sy_tpu_chip *chips;
  const char *library;                 // The libtpu that "tpu" would load.
  const char *name, *accelerator_type; // $TPU_NAME and $TPU_ACCELERATOR_TYPE.
  int worker;                          // $TPU_WORKER_ID, or -1.
  int worker_count;                    // The hosts that the type takes, or 0 if that is not known.
  const char *text;                    // All of it, and any contradiction in it.
} sy_tpu_host;

// Loads nothing, and asks no server. It succeeds on a machine without chips.
SY_FALLIBLE sy_tpu_host_describe(sy_tpu_host **out_host);
SY_API void sy_tpu_host_release(sy_tpu_host *host);

#ifdef __cplusplus
}
#endif
#endif
