// The TPUs attached to this machine, from sysfs and the environment. Nothing here uses the network.
// Paths start at $SYSTOLIC_SYSROOT if that is set. Every function may fail (base/arena.h).
#pragma once

#include "tpu/slice.h"

typedef struct {
  const Chip *chip;
  int index;           // As TPU_VISIBLE_CHIPS counts.
  const char *address; // On the PCI bus, without the function: "0000:00:04".
  const char *path;    // "/dev/accel0" or "/dev/vfio/0"; NULL if no driver has made one.
  bool is_visible;
} AttachedChip;

typedef LIST(AttachedChip) AttachedChips;

// In the order of their addresses.
AttachedChips find_tpu_chips(Arena *arena);
// Fails, saying what it looked for, unless some chip is visible.
void require_tpu_chips(Arena *arena);

// NULL if there is none.
const char *find_libtpu(Arena *arena);
const char *require_libtpu(Arena *arena);

// Without a chip, libtpu waits for a metadata server that is not there, unless this came first.
void keep_libtpu_offline(Arena *arena);

// What the environment says of the slice that this machine belongs to.
typedef struct {
  const char *name, *accelerator_type; // Or NULL.
  int worker;                          // Or -1.
} TpuIdentity;

TpuIdentity find_tpu_identity(Arena *arena);

// The slice that the device "virtual" stands for.
const char *virtual_slice_name(Arena *arena);
