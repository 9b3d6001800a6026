// A dot's axes, sorted into the engine's four spaces.
#include "plan/contraction.h"
#include "passes/products.h"
#include "plan/contraction_job.h"
#include <stdlib.h>

typedef LIST(Axis) Axes;

// Outer axes come first: by the result's strides, or for contracted axes by the left operand's.
static bool is_outside(Axis a, Axis b) {
  return a.result || b.result ? a.result > b.result : llabs(a.left) > llabs(b.left);
}

static bool continues(Axis outer, Axis inner) {
  return outer.left == inner.left * inner.extent && outer.right == inner.right * inner.extent &&
         outer.result == inner.result * inner.extent;
}

// Sorts the axes, drops those of one element, and joins those that continue each other.
static Space space_of(Axes axes) {
  for (int i = 1; i < axes.count; i++)
    for (int j = i; j > 0 && is_outside(axes.at[j], axes.at[j - 1]); j--) {
      Axis outer = axes.at[j];
      axes.at[j] = axes.at[j - 1];
      axes.at[j - 1] = outer;
    }
  Space space = {0};
  EACH (axis, axes) {
    if (axis->extent == 1) continue;
    if (space.count && continues(space_inner(&space), *axis)) {
      space.size *= axis->extent;
      axis->extent *= space_inner(&space).extent;
      space.axes[space.count - 1] = *axis;
    } else {
      append_axis(&space, *axis);
    }
  }
  if (!space.count) append_axis(&space, (Axis){1, 0, 0, 1});
  return space;
}

// Sets the spaces of a dot, taking operand `left` as the job's left one.
static void set_dot_spaces(Arena *arena, Contraction *job, const Node *node, Strides strides,
                           int left) {
  DotAxes axes = dot_axes(arena, node);
  const Ints *batch = axes.batch, *summed = axes.summed;
  int right = 1 - left;
  const int64_t *dims = node_operand(node, left)->shape.dims.at, *result = strides.of[RESULT].at;
  const int64_t *lefts = strides.of[left].at, *rights = strides.of[right].at;
  Axes batches = {0}, depths = {0}, frees[2] = {0};
  for (int i = 0; i < batch[left].count; i++) {
    int64_t axis = batch[left].at[i];
    PUSH(arena, &batches, (Axis){dims[axis], lefts[axis], rights[batch[right].at[i]], *result++});
  }
  for (int i = 0; i < summed[left].count; i++) {
    int64_t axis = summed[left].at[i];
    PUSH(arena, &depths, (Axis){dims[axis], lefts[axis], rights[summed[right].at[i]], 0});
  }
  for (int side = LEFT; side <= RIGHT; side++) {
    Ints side_dims = node_operand(node, side)->shape.dims;
    EACH (axis, axes.free[side]) {
      int64_t stride = strides.of[side].at[*axis];
      PUSH(arena, &frees[side],
           (Axis){side_dims.at[*axis], side == left ? stride : 0, side == left ? 0 : stride,
                  *result++});
    }
  }
  job->is_swapped = left == RIGHT;
  job->batch = space_of(batches);
  job->rows = space_of(frees[left]);
  job->columns = space_of(frees[right]);
  job->depth = space_of(depths);
}

static Contraction *dot_job(Arena *arena, const Node *node, const Ints strides[3], Core core,
                            int left) {
  Contraction *job = new_job(arena, node, core, 1);
  set_dot_spaces(arena, job, node, job_strides(arena, node, strides), left);
  Piece *piece = job->pieces;
  piece->row_count = job->rows.size;
  for (int i = 0; i < job->rows.count; i++) piece->extents[i] = job->rows.axes[i].extent;
  for (int i = 0; i < job->depth.count; i++) piece->count[i] = job->depth.axes[i].extent;
  return job;
}

// A small matrix applied along a middle axis meets columns that are strided in two ways. With the
// outer axes as a batch, it can be streamed past each entry in place.
static bool batch_outer_columns(Contraction *job, Operands dtypes) {
  Space columns = job->columns;
  if (columns.count == 1 || job->batch.count + columns.count - 1 > MOST_AXES) return false;
  if (job->batch.size == 1) job->batch = (Space){0};
  for (int i = 0; i < columns.count - 1; i++) append_axis(&job->batch, columns.axes[i]);
  job->columns = (Space){0};
  append_axis(&job->columns, space_inner(&columns));
  choose_method(job, dtypes);
  return job->method == METHOD_ACROSS;
}

static Contraction *cheaper(Contraction *known, Contraction *other) {
  return known && method_cost(known) <= method_cost(other) ? known : other;
}

static Bytes describe_dot(Arena *arena, const Node *node, const Ints strides[3], Core core) {
  Contraction *best = NULL;
  for (int left = LEFT; left <= RIGHT; left++) {
    Contraction *job = dot_job(arena, node, strides, core, left);
    choose_method(job, operand_dtypes(node, left));
    best = cheaper(best, job);
    job = dot_job(arena, node, strides, core, left);
    if (batch_outer_columns(job, operand_dtypes(node, left))) best = cheaper(best, job);
  }
  return job_bytes(best);
}

Bytes contraction_describe_rows(Arena *arena, const Node *node, const Ints strides[3], Core core) {
  Contraction *job = dot_job(arena, node, strides, core, LEFT);
  choose_blocks(job, operand_dtypes(node, LEFT));
  return job_bytes(job);
}

Bytes contraction_describe_row_sum(Arena *arena, const Node *node, const Ints strides[3], Core core,
                                   int64_t block_rows) {
  Contraction *job = dot_job(arena, node, strides, core, LEFT);
  choose_row_sum_blocks(job, operand_dtypes(node, LEFT), block_rows);
  return job_bytes(job);
}

Bytes contraction_describe(Arena *arena, const Node *node, const Ints strides[3], Core core) {
  return (node->op == OP_DOT ? describe_dot : describe_convolution)(arena, node, strides, core);
}
