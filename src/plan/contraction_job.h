// Making a job for the engine, and choosing how it runs once its spaces and pieces are known.
#pragma once

#include "plan/contraction.h"
#include "routines/contraction/job.h"

enum { LEFT, RIGHT, RESULT };

// The strides of a node's three arrays, in the job's units.
typedef struct {
  Ints of[3];
} Strides;

typedef struct {
  Dtype left, right;
} Operands;

Strides job_strides(Arena *arena, const Node *node, const Ints strides[3]);
// With operand `left` as the job's left one.
Operands operand_dtypes(const Node *node, int left);
// A job without spaces.
Contraction *new_job(Arena *arena, const Node *node, Core core, int piece_count);
void append_axis(Space *space, Axis axis);
Bytes job_bytes(const Contraction *job);

Bytes describe_convolution(Arena *arena, const Node *node, const Ints strides[3], Core core);

// Whether the blocked method would take several elements to a unit.
bool multiplies_groups(const Contraction *job, Operands dtypes);
// Chooses the blocked method, in one split.
void choose_blocks(Contraction *job, Operands dtypes);
// The same, with blocks that are `depth` elements deep and hold all the columns.
void choose_row_sum_blocks(Contraction *job, Operands dtypes, int64_t depth);
// Splits the sum of a blocked job whose result is too small to share among threads.
void choose_splits(Contraction *job);
// Sizes the splits and blocks of a job that has one of Winograd's methods.
void choose_winograd_blocks(Contraction *job);
// Whether such a job beats the direct one, whose count of operations it still has.
bool winograd_is_faster(const Contraction *job);
// Chooses among all methods, for a dot.
void choose_method(Contraction *job, Operands dtypes);
// A rough time, for comparing ways to run one dot.
double method_cost(const Contraction *job);
