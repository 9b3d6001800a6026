#include "tpu/axes.h"

#include "passes/trips.h"
#include "spmd/flatten.h"
#include "spmd/rules.h"

#include <math.h>
#include <stdlib.h>

// A dimension of a value, in a union-find forest. A root holds the axis.
typedef struct Dim {
  Axis axis;
  struct Dim *parent;
  int number;
  bool is_listed;
} Dim;

typedef struct {
  const Node *node;
  Dim **dims; // Of its function's values, by id.
  double runs;
} Site;

typedef struct {
  Arena *arena;
  LIST(Site) sites;
  LIST(Site) loops; // With the dimensions of their bodies.
  int dim_count;
} Finder;

static Dim *root_of(Dim *dim) {
  for (; dim->parent; dim = dim->parent)
    if (dim->parent->parent) dim->parent = dim->parent->parent;
  return dim;
}

static void join(Dim *a, Dim *b) {
  a = root_of(a);
  b = root_of(b);
  if (a == b) return;
  a->axis.divisor = gcd64(a->axis.divisor, b->axis.divisor);
  b->parent = a;
}

static void join_values(Dim **these, const Node *one, Dim **those, const Node *other) {
  for (int i = 0; i < node_rank(one); i++) join(&these[one->id][i], &those[other->id][i]);
}

// The dimension that a factor leads, or NULL. Arrays made on the spot would join strangers.
static Dim *led_by(Site site, const Place *place) {
  const Node *value = node_tensor(site.node, place->tensor);
  bool is_generated = value->op == OP_IOTA || node_splat(value);
  if (place->major > 1 || is_generated || value->shape.dims.at[place->dim] == 1) return NULL;
  return &site.dims[value->id][place->dim];
}

static void join_factors(Arena *arena, Site site) {
  Factors rule = rule_of(arena, site.node);
  EACH (factor, rule) {
    Dim *first = NULL;
    EACH (place, factor->places) {
      Dim *dim = factor->kind == FACTOR_WHOLE ? NULL : led_by(site, place);
      if (dim && first) join(first, dim);
      if (dim) first = dim;
    }
  }
}

static Dim **visit(Finder *f, const Function *function, double runs);

static void join_regions(Finder *f, Site site) {
  const Node *node = site.node;
  bool is_loop = node->op == OP_WHILE;
  double trips = is_loop ? loop_trips(node) : 1;
  for (int r = is_loop; r < node->regions.count; r++) {
    const Function *region = node->regions.at[r];
    Dim **inner = visit(f, region, site.runs * (isfinite(trips) ? trips : 1));
    if (is_loop) PUSH(f->arena, &f->loops, (Site){node, inner});
    for (int i = 0; i < region->parameters.count; i++)
      join_values(site.dims, node_operand(node, i + !is_loop), inner, region->parameters.at[i]);
    for (int i = 0; i < node->results.count; i++) {
      join_values(site.dims, node->results.at[i], inner, region->results.at[i]);
      if (is_loop) join_values(site.dims, node->results.at[i], site.dims, node_operand(node, i));
    }
  }
}

static Dim **visit(Finder *f, const Function *function, double runs) {
  Dim **dims = NEW(f->arena, Dim *, function->nodes.count);
  EACH (node, function->nodes) {
    Dim *own = dims[(*node)->id] = NEW(f->arena, Dim, node_rank(*node));
    EACH (length, (*node)->shape.dims) *own++ = (Dim){{*length}, .number = f->dim_count++};
  }
  EACH (item, function->nodes) {
    const Node *node = *item;
    Site site = {node, dims, runs};
    PUSH(f->arena, &f->sites, site);
    if (node->op == OP_WHILE || node->op == OP_CASE)
      join_regions(f, site);
    else if (node->op == OP_BARRIER)
      for (int i = 0; i < node->operands.count; i++)
        join_values(dims, node_operand(node, i), dims, node->results.at[i]);
    else if (node->op != OP_RESULT && node->op != OP_PARAMETER)
      join_factors(f->arena, site);
  }
  return dims;
}

bool axes_contain(Axes axes, const Axis *axis) {
  EACH (item, axes)
    if (*item == axis) return true;
  return false;
}

static Axes axes_of(Arena *arena, Dim **dims, const Node *value) {
  Axes axes = LIST_NEW(arena, Axes, node_rank(value));
  for (int i = 0; i < axes.count; i++) {
    axes.at[i] = &root_of(&dims[value->id][i])->axis;
    axes.at[i]->is_repeated |= axes_contain((Axes){axes.at, i}, axes.at[i]);
  }
  return axes;
}

static Axes weigh_product(Arena *arena, Site site) {
  Factors rule = rule_of(arena, site.node);
  double flops = 2 * site.runs;
  EACH (factor, rule) flops *= (double)factor->size;
  Axes axes = {0};
  EACH (factor, rule) {
    Dim *dim = NULL;
    EACH (place, factor->places) dim = dim ? dim : led_by(site, place);
    if (!dim || axes_contain(axes, &root_of(dim)->axis)) continue;
    Axis *axis = &root_of(dim)->axis;
    PUSH(arena, &axes, axis);
    axis->flops += flops;
    if (factor->kind == FACTOR_REDUCED)
      axis->summed_bytes += site.runs * (double)shape_bytes(site.node->shape);
  }
  return axes;
}

// Of two that carry the same work, the batch is the one that the weights lack.
static bool is_better_batch(const Axis *axis, const Axis *best) {
  if (!best) return true;
  if (fabs(axis->flops - best->flops) > best->flops / 100) return axis->flops > best->flops;
  return axis->port_bytes < best->port_bytes;
}

static int by_merit(const void *left, const void *right) {
  const Dim *a = *(Dim *const *)left, *b = *(Dim *const *)right;
  double first = a->axis.flops / (a->axis.summed_bytes + 1);
  double second = b->axis.flops / (b->axis.summed_bytes + 1);
  return first != second ? (first > second ? -1 : 1) : a->number - b->number;
}

static void rank_axes(Arena *arena, ProgramAxes *found, Nodes parameters) {
  double all_bytes = 0;
  for (int i = 0; i < parameters.count; i++) {
    double bytes = (double)shape_bytes(parameters.at[i]->shape);
    all_bytes += bytes;
    EACH (axis, found->parameters[i]) (*axis)->port_bytes += bytes;
  }

  for (int i = 0; i < parameters.count; i++)
    EACH (axis, found->parameters[i]) {
      Axis **best = (*axis)->is_repeated ? &found->sequence : &found->batch;
      if ((*axis)->divisor > 1 && is_better_batch(*axis, *best)) *best = *axis;
      Dim *dim = (Dim *)*axis;
      if (!dim->is_listed && dim->axis.flops > 0) PUSH(arena, &found->by_merit, *axis);
      dim->is_listed = true;
    }
  found->has_true_batch = found->batch && found->batch->port_bytes < all_bytes / 2;
  if (found->by_merit.count)
    qsort((void *)found->by_merit.at, (size_t)found->by_merit.count, sizeof(Axis *), by_merit);
}

static Axes *axes_of_ports(Arena *arena, Dim **dims, Nodes values) {
  Axes *axes = NEW(arena, Axes, values.count);
  for (int i = 0; i < values.count; i++) axes[i] = axes_of(arena, dims, values.at[i]);
  return axes;
}

static void list_passages(const Finder *f, ProgramAxes *found) {
  EACH (loop, f->loops)
    EACH (carry, loop->node->regions.at[1]->parameters)
      PUSH(f->arena, &found->passages,
           (Passage){*carry, loop->node->source, axes_of(f->arena, loop->dims, *carry)});
  EACH (site, f->sites)
    if (site->node->op == OP_ADD)
      PUSH(f->arena, &found->passages,
           (Passage){site->node, site->node->source, axes_of(f->arena, site->dims, site->node)});
}

ProgramAxes find_axes(const Module *module) {
  Arena *arena = module->arena;
  Finder f = {arena};
  const Function *entry = flatten(arena, &(Flattener){0}, module->entry);
  Dim **dims = visit(&f, entry, 1);
  ProgramAxes found = {entry, axes_of_ports(arena, dims, entry->parameters),
                       axes_of_ports(arena, dims, entry->results)};
  EACH (site, f.sites) {
    if (!op_is_product(site->node->op)) continue;
    Axes result = axes_of(arena, site->dims, site->node);
    PUSH(arena, &found.products, (ProductAxes){weigh_product(arena, *site), result});
  }
  rank_axes(arena, &found, entry->parameters);
  list_passages(&f, &found);
  return found;
}
