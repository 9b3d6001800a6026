// The state of devices, links and hosts, and faults on demand. The conventions are those of
// systolic.h.
#ifndef SYSTOLIC_HEALTH_H
#define SYSTOLIC_HEALTH_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Devices ------------------------------------------------------------------------------------

// In the last two states, an execution fails with SY_UNAVAILABLE and queues go round the device.
// Its buffers can still be read and copied.
typedef enum sy_device_state {
  SY_DEVICE_AVAILABLE,
  SY_DEVICE_BUSY,        // Available, and running a program.
  SY_DEVICE_FAILED,      // The tasks that it was running fail too.
  SY_DEVICE_MAINTENANCE, // The tasks that it was running finish.
} sy_device_state;

typedef struct sy_device_health {
  sy_device_state state; // SY_DEVICE_FAILED while its host is offline.
  int host;
  // How long it has been running at least one program. Programs of a few microseconds do not
  // make it busy, and only a sample of their runs is timed.
  double busy_seconds;
  int64_t failures, resets;
} sy_device_health;

SY_API sy_device_health sy_device_describe_health(sy_device *device);
// To any state but SY_DEVICE_BUSY.
SY_FALLIBLE sy_device_set_state(sy_device *device, sy_device_state state);
// Makes a failed device available, and leaves one in another state as it is.
SY_API void sy_device_reset(sy_device *device);

// Says which of these features, separated by commas, the device lacks: "host", "tpu", "virtual",
// "real", "preemption", an instruction set ("avx2"), an element type ("c128"), or one that is
// multiplied without conversion ("matrix_s8").
SY_FALLIBLE sy_device_check_features(const sy_device *device, const char *names);

typedef struct sy_fault {
  int after;       // So many executions succeed first.
  int count;       // Then so many fail as they start.
  sy_code code;    // With this code; SY_UNAVAILABLE by default.
  bool is_lasting; // Instead of `count`: the device fails, until it is reset.
} sy_fault;

// Replaces the device's pending fault. A zeroed one clears it.
SY_FALLIBLE sy_device_inject_fault(sy_device *device, sy_fault fault);

// ---- Hosts --------------------------------------------------------------------------------------

// Those of a virtual slice have the chip's usual number of devices. Otherwise a host is a process.
SY_API int sy_client_host_count(const sy_client *client);
SY_API bool sy_host_is_online(const sy_client *client, int host);
SY_FALLIBLE sy_host_set_online(sy_client *client, int host, bool is_online);

// ---- Links --------------------------------------------------------------------------------------

// The slowest link between two chips of a program sets the pace of its collectives on the modelled
// clock. If the links that are down cut its devices apart, it fails with SY_UNAVAILABLE.
typedef enum sy_link_state { SY_LINK_UP, SY_LINK_DEGRADED, SY_LINK_DOWN } sy_link_state;

typedef struct sy_link {
  int devices[2]; // The first device of the chip at each end.
  sy_link_state state;
  double share; // Of its full rate.
} sy_link;

// Only a virtual slice has links.
SY_API int sy_client_link_count(const sy_client *client);
SY_FALLIBLE sy_link_describe(sy_client *client, int link, sy_link *out_link);
// `share` is between 0 and 1, and matters only for SY_LINK_DEGRADED.
SY_FALLIBLE sy_link_set_state(sy_client *client, int link, sy_link_state state, double share);

// ---- Errors -------------------------------------------------------------------------------------

enum { SY_CODE_COUNT = 17 };

// How many executions on the client's devices have failed with this code. Each attempt of a task
// is an execution.
SY_API int64_t sy_client_error_count(const sy_client *client, sy_code code);

#ifdef __cplusplus
}
#endif
#endif
