// Each op, and each flow of a value into or out of a region, is a link among values. A link hands
// the digits that any of its values has on a factor to the others that are open to them. Splits
// only grow, and a link is visited again only when one of its values has changed, so the time is
// linear. What comes first wins: lower priorities, then earlier phases, then larger arrays.
#include "spmd/propagate.h"

#include <limits.h>

typedef enum {
  PHASE_COPIES,     // Links that only pass elements on, in both directions.
  PHASE_FORWARD,    // From operands to results.
  PHASE_BROADCASTS, // A bias or a scale should be the last to decide for a large result.
  PHASE_BACKWARD,   // From results to operands, and among operands.
  PHASE_COUNT
} Phase;

typedef LIST(Value *) Values;

struct Link {
  Op op; // OP_BARRIER for a flow.
  Factors rule;
  Values values;
  int operand_count;
  Phase phase; // The first in which it is visited.
  bool is_queued;
  Link *next;
};

typedef struct {
  Link *first, *last;
} Queue;

typedef struct {
  Arena *arena;
  const Mesh *mesh;
  LIST(Link *) links;
  Ints priorities;
  int priority;
  Phase phase;
  Queue queues[PHASE_COUNT]; // By the links' phases. Earlier ones are emptied first.
} Propagator;

DigitSet manual_digits(const Mesh *mesh, const Node *boundary) {
  const Sharding *sharding = node_sharding(mesh->arena, boundary);
  if (mesh_fits(mesh, sharding) && !sharding->partitions.count)
    return digits_set(digits_of_axes(mesh, sharding->replicated));
  if (mesh_axes_size(sharding->replicated) != mesh->partition_count)
    fail_node(mesh->arena, boundary, SY_UNIMPLEMENTED,
              "code that is manual on only some axes must use the mesh of the program's other "
              "manual code, with its devices in order");
  return mesh_digits(mesh);
}

// Setting up

static void give(Propagator *p, Value *value, const Sharding *sharding) {
  value->given = sharding;
  value->split = split_of_sharding(p->mesh, sharding, value->shape.dims.count);
  if (mesh_fits(p->mesh, sharding))
    value->barred |= digits_set(digits_of_axes(p->mesh, sharding->replicated));
  else // Its shards will be moved as they are, so no dimension is open.
    value->given = split_to_sharding(p->mesh, value->split);
  EACH (dim, sharding->dims)
    if (!ints_contain(p->priorities, dim->priority)) PUSH(p->arena, &p->priorities, dim->priority);
}

static Phase first_phase(const Node *node) {
  Op op = node->op;
  if (op == OP_BROADCAST && node_elements(node_operand(node, 0)) < node_elements(node)) {
    // One that keeps the first dimension spreads a batch, rather than a weight over a batch.
    Ints axes = node_ints(node, ATTR_AXES);
    bool keeps_batch = axes.count && !axes.at[0] && node_operand(node, 0)->shape.dims.at[0] > 1;
    return keeps_batch ? PHASE_FORWARD : PHASE_BROADCASTS;
  }
  bool only_copies = op_has(op, TRAIT_ELEMENTWISE) || op == OP_BROADCAST || op == OP_RESHAPE ||
                     op == OP_TRANSPOSE || op_attr(op, ATTR_SHARDING);
  return only_copies ? PHASE_COPIES : PHASE_FORWARD;
}

static void add_link(Propagator *p, Link link) {
  if (!link.rule.count) return;
  Link *kept = arena_copy(p->arena, &link, sizeof link);
  EACH (value, link.values) PUSH(p->arena, &(*value)->links, kept);
  PUSH(p->arena, &p->links, kept);
}

// The first `source_count` values flow into the others.
static void add_flow(Propagator *p, Values values, int source_count) {
  DigitSet unreduced = ~(DigitSet)0;
  for (int i = 0; i < source_count; i++) unreduced &= values.at[i]->split.unreduced;
  for (int i = source_count; i < values.count; i++)
    if (!values.at[i]->given) values.at[i]->split.unreduced = unreduced;
  Values kept = {arena_copy(p->arena, (void *)values.at, (size_t)values.count * sizeof(Value *)),
                 values.count};
  Factors rule = rule_of_equals(p->arena, values.at[0]->shape.dims, values.count);
  add_link(p, (Link){OP_BARRIER, rule, kept, source_count, PHASE_COPIES});
}

#define VALUES(...) LIST_OF(Values, Value *, __VA_ARGS__)

static Value *value_of(const Body *body, Nodes nodes, int index) {
  return &body->values[nodes.at[index]->id];
}

static Value *parameter_of(const Body *body, int index) {
  return value_of(body, body->function->parameters, index);
}

static Value *result_of(const Body *body, int index) {
  return value_of(body, body->function->results, index);
}

static bool is_generated(const Node *node) {
  const Node *source = node->op == OP_BROADCAST ? node_operand(node, 0) : node;
  return source->op == OP_CONSTANT || source->op == OP_IOTA ||
         (source != node && !node_rank(source));
}

static Body begin_body(const Propagator *p, const Function *function) {
  Body body = {function, NEW(p->arena, Value, function->nodes.count)};
  EACH (item, function->nodes) {
    const Node *node = *item;
    body.values[node->id] = (Value){node->shape, split_new(p->arena, node_rank(node)),
                                    .is_generated = is_generated(node)};
    EACH (operand, node->operands) body.values[(*operand)->id].uses++;
  }
  EACH (result, function->results) body.values[(*result)->id].uses++;
  return body;
}

static void link_body(Propagator *p, const Body *body);

static const Body *link_regions(Propagator *p, const Body *body, const Node *node) {
  Body *regions = body->values[node->id].regions = NEW(p->arena, Body, node->regions.count);
  for (int i = 0; i < node->regions.count; i++) regions[i] = begin_body(p, node->regions.at[i]);
  for (int i = 0; i < node->regions.count; i++) link_body(p, &regions[i]);
  return regions;
}

static void link_loop(Propagator *p, const Body *body, const Node *node) {
  const Body *regions = link_regions(p, body, node);
  for (int i = 0; i < node->operands.count; i++)
    add_flow(p,
             VALUES(value_of(body, node->operands, i), result_of(&regions[1], i),
                    parameter_of(&regions[1], i), parameter_of(&regions[0], i),
                    value_of(body, node->results, i)),
             2);
}

static void link_case(Propagator *p, const Body *body, const Node *node) {
  const Body *regions = link_regions(p, body, node);
  int count = node->regions.count;
  Values values = LIST_NEW(p->arena, Values, count + 1);
  for (int i = 1; i < node->operands.count; i++) {
    values.at[0] = value_of(body, node->operands, i);
    for (int k = 0; k < count; k++) values.at[k + 1] = parameter_of(&regions[k], i - 1);
    add_flow(p, values, 1);
  }
  for (int i = 0; i < node->results.count; i++) {
    for (int k = 0; k < count; k++) values.at[k] = result_of(&regions[k], i);
    values.at[count] = value_of(body, node->results, i);
    add_flow(p, values, count);
  }
}

static bool is_closed(const Sharding *sharding) {
  EACH (dim, sharding->dims)
    if (dim->is_open) return false;
  return true;
}

// A closed constraint also speaks for its operand, unless another has.
static void constrain(Propagator *p, Value *operand, Value *result, const Sharding *sharding) {
  if (!mesh_fits(p->mesh, sharding)) return;
  give(p, result, sharding);
  if (!is_closed(sharding) || operand->given || operand->is_generated) return;
  if (operand->split.unreduced || operand->barred) return;
  give(p, operand, sharding);
  operand->split.unreduced = 0;
}

// The manual axes are hidden from the local side, and fixed on the global side.
static void bound_manual(Propagator *p, const Node *node, Value *operand, Value *result) {
  DigitSet manual = manual_digits(p->mesh, node);
  result->barred = manual;
  if (node->op == OP_TO_LOCAL) return;
  operand->barred |= manual;
  result->split = split_of_sharding(p->mesh, node_sharding(p->arena, node), node_rank(node));
}

static void link_op(Propagator *p, const Body *body, const Node *node) {
  Value *value = &body->values[node->id];
  Values values = LIST_NEW(p->arena, Values, node->operands.count + node->results.count);
  for (int i = 0; i < values.count; i++) values.at[i] = &body->values[node_tensor(node, i)->id];
  if (node->op == OP_CONSTRAIN) constrain(p, values.at[0], value, node_sharding(p->arena, node));
  if (node->op == OP_TO_LOCAL || node->op == OP_TO_GLOBAL)
    bound_manual(p, node, values.at[0], value);
  value->rule = rule_of(p->arena, node);
  if (!value->is_generated)
    add_link(p, (Link){node->op, value->rule, values, node->operands.count, first_phase(node)});
}

static void link_body(Propagator *p, const Body *body) {
  EACH (item, body->function->nodes) {
    const Node *node = *item;
    if (node->op == OP_WHILE) {
      link_loop(p, body, node);
    } else if (node->op == OP_CASE) {
      link_case(p, body, node);
    } else if (node->op == OP_BARRIER) {
      for (int i = 0; i < node->operands.count; i++)
        add_flow(p, VALUES(value_of(body, node->operands, i), value_of(body, node->results, i)), 1);
    } else if (node->op != OP_RESULT && node->op != OP_PARAMETER) {
      link_op(p, body, node);
    }
  }
}

// Manual code may have no operands, so it is found from where it ends.
static void mark_manual(const Mesh *mesh, const Body *body, DigitSet outer) {
  for (int id = body->function->nodes.count - 1; id >= 0; id--) {
    const Node *node = body->function->nodes.at[id];
    Value *value = &body->values[id];
    DigitSet manual = value->manual |= outer;
    if (node->op == OP_TO_GLOBAL) manual |= manual_digits(mesh, node);
    if (node->op == OP_TO_LOCAL) manual &= ~manual_digits(mesh, node);
    EACH (operand, node->operands) body->values[(*operand)->id].manual |= manual;
    for (int i = 0; value->regions && i < node->regions.count; i++)
      mark_manual(mesh, &value->regions[i], manual);
  }
}

// Spreading

static void enqueue(Propagator *p, Link *link) {
  if (link->is_queued || link->phase > p->phase) return;
  Queue *queue = &p->queues[link->phase];
  link->is_queued = true;
  link->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = link;
  queue->last = link;
}

static Link *dequeue(Propagator *p) {
  for (Queue *queue = p->queues; queue < p->queues + PHASE_COUNT; queue++) {
    Link *link = queue->first;
    if (!link) continue;
    queue->first = link->next;
    link->is_queued = false;
    return link;
  }
  return NULL;
}

// Whether the turn of this dimension's stated sharding has come.
static bool is_awake(const Propagator *p, const Value *value, int dim) {
  return !value->given || !value->given->dims.count ||
         value->given->dims.at[dim].priority <= p->priority;
}

static bool is_open(const Propagator *p, const Value *value, int dim) {
  if (!value->given) return !value->is_generated;
  return value->given->dims.count && value->given->dims.at[dim].is_open && is_awake(p, value, dim);
}

// The digits that a factor should have, and how much they matter.
typedef struct {
  const Factor *factor;
  Digits digits;
  int64_t weight;
} Offer;

static Digits digits_at(const Propagator *p, const Link *link, const Factor *factor,
                        const Place *place) {
  const Value *value = link->values.at[place->tensor];
  if (!is_awake(p, value, place->dim)) return (Digits){0};
  return project(p->mesh, factor, place, value->split).digits;
}

// A table's rows are picked for the sake of the indices, however few those are.
static int64_t weight_of(const Link *link, int tensor) {
  if (link->op == OP_GATHER && tensor == 1) return INT64_MAX;
  return shape_elements(link->values.at[tensor]->shape);
}

static Offer make_offer(const Propagator *p, const Link *link, const Factor *factor) {
  Offer offer = {factor, .weight = -1};
  EACH (place, factor->places) {
    Digits digits = digits_at(p, link, factor, place);
    if (!digits.count) continue;
    int common = digits_in_common(digits, offer.digits);
    int64_t weight = weight_of(link, place->tensor);
    bool agrees = common == min64(digits.count, offer.digits.count);
    if (agrees ? digits.count > common : weight > offer.weight) offer.digits = digits;
    offer.weight = max64(offer.weight, weight);
  }
  return offer;
}

static bool has_room(const Mesh *mesh, const Factor *factor, const Place *place, const Value *value,
                     Digits held, int digit) {
  int64_t shards = digits_size(mesh, held);
  if (place->major) return factor->size % (shards * digit_size(mesh, digit)) == 0;
  return shards < value->shape.dims.at[place->dim];
}

static void extend(Propagator *p, Value *value, const Factor *factor, const Place *place,
                   Digits offered) {
  if (!is_open(p, value, place->dim)) return;
  Projection own = project(p->mesh, factor, place, value->split);
  Digits held = own.digits;
  if (!own.is_last || digits_in_common(held, offered) < held.count) return;
  DigitSet taken = split_digits(value->split) | value->split.unreduced | value->barred;
  while (held.count < offered.count) {
    int digit = offered.at[held.count];
    if (digit_is_in(digit, taken) || !has_room(p->mesh, factor, place, value, held, digit)) break;
    digits_push(&held, digit);
    digits_push(&value->split.dims[place->dim], digit);
  }
  if (held.count > own.digits.count)
    EACH (link, value->links) enqueue(p, *link);
}

// Results choose first, and operands then take no more than a result did.
static void accept(Propagator *p, const Link *link, Offer offer) {
  const Factor *factor = offer.factor;
  int longest = -1;
  EACH (place, factor->places) {
    if (place->tensor < link->operand_count) continue;
    extend(p, link->values.at[place->tensor], factor, place, offer.digits);
    longest =
        (int)max64(longest, digits_in_common(digits_at(p, link, factor, place), offer.digits));
  }
  if (link->phase != PHASE_COPIES && p->phase < PHASE_BACKWARD) return;
  Digits offered = longest < 0 ? offer.digits : digits_range(offer.digits, 0, longest);
  EACH (place, factor->places)
    if (place->tensor < link->operand_count)
      extend(p, link->values.at[place->tensor], factor, place, offered);
}

static bool outranks(Offer a, Offer b) {
  bool a_is_reduced = a.factor->kind == FACTOR_REDUCED,
       b_is_reduced = b.factor->kind == FACTOR_REDUCED;
  return a_is_reduced != b_is_reduced ? b_is_reduced : a.weight > b.weight;
}

static void visit(Propagator *p, const Link *link) {
  enum { MOST_OFFERS = 4 * MOST_DIGITS };
  Offer offers[MOST_OFFERS];
  int count = 0;
  for (int i = 0; i < link->rule.count && count < MOST_OFFERS; i++) {
    Offer offer = make_offer(p, link, &link->rule.at[i]);
    if (!offer.digits.count) continue;
    int at = count++;
    for (; at && outranks(offer, offers[at - 1]); at--) offers[at] = offers[at - 1];
    offers[at] = offer;
  }
  for (int i = 0; i < count; i++) accept(p, link, offers[i]);
}

static void spread(Propagator *p) {
  for (p->phase = 0; p->phase < PHASE_COUNT; p->phase++) {
    EACH (link, p->links) enqueue(p, *link);
    for (Link *link = dequeue(p); link; link = dequeue(p)) visit(p, link);
  }
}

static int next_priority(const Propagator *p) {
  int64_t next = INT_MAX;
  EACH (priority, p->priorities)
    if (*priority > p->priority) next = min64(next, *priority);
  return (int)next;
}

// What the compiler chose for a port must be something that a framework can name: whole axes, and
// shards without padding.
static void trim_port(const Mesh *mesh, Value *value) {
  const Sharding *given = value->given;
  for (int dim = 0; dim < value->split.rank; dim++) {
    Digits *digits = &value->split.dims[dim];
    int64_t stated = given && given->dims.count ? mesh_axes_size(given->dims.at[dim].axes) : 1;
    while (digits_size(mesh, *digits) > stated &&
           ((value->shape.dims.at[dim] % digits_size(mesh, *digits) && !mesh->pads_ports) ||
            !mesh_has_whole_axes(mesh, digits_set(*digits))))
      digits->count--;
  }
  if (!given) value->split.unreduced = 0;
}

Propagation propagate(const Mesh *mesh, const Function *function, Shardings parameters,
                      Shardings results) {
  Propagator p = {mesh->arena, mesh};
  Propagation found = {begin_body(&p, function), NEW(p.arena, Value, results.count)};
  for (int i = 0; i < parameters.count; i++)
    if (parameters.at[i]) give(&p, parameter_of(&found.body, i), parameters.at[i]);
  link_body(&p, &found.body);
  mark_manual(mesh, &found.body, 0);
  for (int i = 0; i < results.count; i++) {
    Value *inner = result_of(&found.body, i), *port = &found.results[i];
    *port = (Value){inner->shape, split_new(p.arena, inner->split.rank)};
    if (results.at[i]) give(&p, port, results.at[i]);
    add_flow(&p, VALUES(inner, port), 1);
  }
  for (; p.priority < INT_MAX; p.priority = next_priority(&p)) spread(&p);
  for (int i = 0; i < parameters.count; i++) {
    parameter_of(&found.body, i)->given = parameters.at[i];
    trim_port(mesh, parameter_of(&found.body, i));
  }
  for (int i = 0; i < results.count; i++) trim_port(mesh, &found.results[i]);
  return found;
}
