// A function as a TPU's compiler would run it: fused kernels, and the arrays stored between them.
#pragma once

#include "graph/graph.h"
#include "tpu/chip.h"

enum { BEFORE_STEPS = -1 };
// A transcendental takes a few operations to reduce its argument, besides the unit's own.
enum { COSTLY_OPS = 4 };

typedef struct {
  const Node *node; // Its first value.
  int64_t bytes;
  int born, dies;      // The steps that first write it and last use it.
  int last_user;       // The id of the last node that uses one of its values.
  bool is_result;      // Of the function.
  bool is_kept;        // Whether it is an argument that may not be overwritten.
  bool is_overwritten; // By a result of the step in which it dies.
  bool is_on_chip;     // Left for the cost model to set.
} Store;

typedef struct {
  Store *store;
  double share; // How many times its bytes.
} Access;

typedef LIST(Access) Accesses;

typedef enum {
  STEP_KERNEL,
  STEP_COPY,   // Of its node's value.
  STEP_OPAQUE, // An op whose work does not follow from its shapes by any rule here.
  STEP_COLLECTIVE,
  STEP_OFFLOAD, // A copy to or from the host's memory.
  STEP_CONTROL,
  STEP_FREE,
} StepKind;

typedef struct {
  StepKind kind;
  const Node *node;  // The first op that it was made for, which is its product if it has one.
  int64_t elements;  // How many it loops over; 0 if nothing more can be fused into it.
  double vector_ops; // Lane by lane.
  Accesses reads, writes;
} Step;

typedef struct {
  LIST(Step) steps;
  LIST(Store *) stores; // The parameters' come first.
} Schedule;

// Whether it ever reaches memory: a value used only by the kernel that makes it does not.
static inline bool store_is_real(const Store *store) {
  return store->dies > store->born || store->is_result || store->born == BEFORE_STEPS;
}

// The last step in which it takes memory of its own.
static inline int store_last_step(const Store *store) {
  return store->dies - store->is_overwritten;
}

// `ports` describes the parameters of an entry function, and is NULL for any other.
Schedule schedule_function(Arena *arena, const Chip *chip, const Function *function,
                           const Port *ports);
// What an argument takes, in the layout that the program asks for if it does.
int64_t port_bytes(const Chip *chip, const Port *port, Shape shape);
bool names_host_memory(const char *memory_kind);
