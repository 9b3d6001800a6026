// What the tpu_* functions share.
#pragma once

#include "systolic.h"
#include "systolic_tpu.h"

struct tpu_program {
  sy_executable *executable;
  tpu_program *next;
};

// The handles of one name share a client, since a real chip can be opened only once.
typedef struct Hub {
  char *name;
  sy_client *client;
  int handle_count;
  _Atomic(tpu_program *) programs;
  struct Hub *next;
} Hub;

struct tpu_handle {
  Hub *hub;
  int index;
  _Atomic(tpu_program *) own_programs, *programs; // A device's go to its hub.
};

// Consumes the status, keeps its message for sy_tpu_last_error, and returns its code.
int32_t report(sy_status status);
sy_status missing(const char *what);
sy_status no_memory(void);
void programs_free(tpu_program *first);
