// Many scalar carries that go through the same ops, as a Python list of them does, become the lanes
// of one array, along a new last axis.
//
// Nodes get equal colours if the expressions under them look alike. Carries whose next values have
// one colour are a group, and those expressions are rebuilt a whole list of nodes at a time. A list
// that turns out not to be alike is joined from its nodes, so the colours only have to be a guess.
#include "passes/scan.h"

#include <assert.h>

enum {
  LEAST_LANES = 8,
  MOST_PIECES = 4, // A list that has to be joined from more costs more than lanes save.
  MOST_HEIGHT = 200,
};

typedef struct {
  ScanEdit edit;
  const Scan *scan;
  uint64_t *colours; // By id.
  Table packed;      // From a list of nodes to their array.
  bool is_poor;
} Packer;

// How many of the first operands differ from lane to lane; -1 for an op that cannot have lanes.
static int lane_operands(const Node *node) {
  if (node->results.count != 1 || node_rank(node) > 1) return -1;
  if (node->op == OP_UPDATE_SLICE)
    return node_rank(node) && node_elements(node_operand(node, 1)) == 1 ? 2 : -1;
  if (node_elements(node) != 1) return -1;
  if (node->op == OP_DYNAMIC_SLICE) return node_rank(node) ? 1 : -1;
  if (node->op == OP_RESHAPE) return node_rank(node_operand(node, 0)) <= 1 ? 1 : -1;
  return op_has(node->op, TRAIT_ELEMENTWISE) && !node->attrs.count ? node->operands.count : -1;
}

static uint64_t mix(uint64_t colour, uint64_t word) {
  return hash_bytes(&word, sizeof word, colour);
}

// Operands that commute are taken in the order of their colours.
static Node *ordered_operand(const Packer *p, const Node *node, int index) {
  bool swaps = (node->op == OP_ADD || node->op == OP_MULTIPLY) &&
               p->colours[node_operand(node, 0)->id] > p->colours[node_operand(node, 1)->id];
  return node_operand(node, swaps ? !index : index);
}

static void find_colours(Packer *p) {
  Nodes nodes = p->scan->body->nodes;
  int *heights = NEW(p->edit.b.arena, int, nodes.count);
  p->colours = NEW(p->edit.b.arena, uint64_t, nodes.count);
  EACH (it, nodes) {
    const Node *node = *it;
    uint64_t colour = mix(mix(node->op, node->shape.dtype), node_elements(node));
    int varying = lane_operands(node), *height = &heights[node->id];
    for (int i = 0; varying >= 0 && i < node->operands.count; i++) {
      int id = ordered_operand(p, node, i)->id;
      colour = mix(colour, i < varying ? p->colours[id] : (uint64_t)id);
      *height = (int)max64(*height, heights[id] + 1);
    }
    bool is_leaf = (node->op == OP_PARAMETER || node->op == OP_CONSTANT) && node_rank(node) <= 1;
    if (is_leaf)
      colour = mix(colour, p->scan->variations[node->id]);
    else if (varying < 0 || *height > MOST_HEIGHT)
      colour = mix(colour, node->id);
    p->colours[node->id] = colour;
  }
}

static Ints with_lanes(Arena *arena, Ints dims, int lanes) {
  return ints_join(arena, dims, INTS(lanes));
}

// The array that `node` is one lane of, or NULL.
static Node *source_of_lane(Arena *arena, const Node *node, int64_t *out_lane) {
  const Node *slice = node->op == OP_RESHAPE ? node_operand(node, 0) : node;
  int axis = node_rank(node);
  if (slice->op != OP_SLICE ||
      !ints_equal(slice->shape.dims, with_lanes(arena, node->shape.dims, 1)))
    return NULL;
  Node *source = node_operand(slice, 0);
  *out_lane = node_ints(slice, ATTR_STARTS).at[axis];
  return ints_equal((Ints){source->shape.dims.at, axis}, node->shape.dims) ? source : NULL;
}

// Joins nodes as lanes. Those that were neighbours in one array stay one piece.
static Node *join_lanes(Builder *b, Nodes lanes, int *out_pieces) {
  assert(lanes.at);
  Nodes pieces = {0};
  int axis = node_rank(lanes.at[0]);
  for (int i = 0, end; i < lanes.count; i = end) {
    int64_t first, next;
    Node *source = source_of_lane(b->arena, lanes.at[i], &first);
    for (end = i + 1; source && end < lanes.count; end++)
      if (source_of_lane(b->arena, lanes.at[end], &next) != source || next != first + end - i)
        break;
    PUSH(b->arena, &pieces,
         source ? build_slice_axis(b, source, axis, first, first + end - i)
                : build_reshape(b, lanes.at[i], with_lanes(b->arena, lanes.at[i]->shape.dims, 1)));
  }
  *out_pieces = pieces.count;
  return build_concatenate(b, pieces, axis);
}

// A new carry that starts as the old ones of these parameters.
static Node *carry_lanes(Packer *p, Nodes parameters) {
  Nodes initial = {0};
  EACH (node, parameters) PUSH(p->edit.b.arena, &initial, p->scan->initial.at[node_index(*node)]);
  return scan_pass_in(&p->edit, join_lanes(p->scan->outer, initial, &(int){0}));
}

static bool are_alike(const Packer *p, Nodes lanes) {
  const Node *first = lanes.at[0];
  int varying = lane_operands(first);
  EACH (it, lanes) {
    const Node *node = *it;
    if (node->op != first->op || p->colours[node->id] != p->colours[first->id] ||
        lane_operands(node) != varying)
      return false;
    for (int i = 0; i < node->operands.count; i++) {
      const Node *own = node_operand(node, i), *others = node_operand(first, i);
      if (i < varying ? !shape_equal(own->shape, others->shape) : own != others) return false;
    }
  }
  return true;
}

static Node *pack(Packer *p, Nodes lanes);

static Node *pack_alike(Packer *p, Nodes lanes) {
  Builder *b = &p->edit.b;
  const Node *first = lanes.at[0];
  Nodes operands = nodes_map(b->arena, first->operands, p->edit.values);
  for (int i = 0; i < lane_operands(first); i++) {
    Nodes below = {0};
    EACH (node, lanes) PUSH(b->arena, &below, ordered_operand(p, *node, i));
    operands.at[i] = pack(p, below);
  }
  if (operands.count > lane_operands(first))
    PUSH(b->arena, &operands, build_full_int(b, operands.at[operands.count - 1]->shape, 0));
  Shape shape = {first->shape.dtype, with_lanes(b->arena, first->shape.dims, lanes.count)};
  if (first->op == OP_DYNAMIC_SLICE)
    return build_dynamic_slice(b, operands.at[0], nodes_range(operands, 1, operands.count),
                               shape.dims);
  return build_variant(b, first, operands, (Attrs){0}, SHAPES(shape)).at[0];
}

static Node *pack_anew(Packer *p, Nodes lanes) {
  Builder *b = &p->edit.b;
  assert(lanes.at);
  const Node *first = lanes.at[0];
  Nodes values = nodes_map(b->arena, lanes, p->edit.values);
  bool is_uniform = true, is_alike = are_alike(p, lanes);
  EACH (node, lanes) is_uniform &= *node == first;
  if (is_uniform)
    return build_broadcast(b, values.at[0], with_lanes(b->arena, first->shape.dims, lanes.count),
                           ints_range(b->arena, 0, node_rank(first)));
  if (is_alike && lane_operands(first) >= 0) return pack_alike(p, lanes);
  if (is_alike && first->op == OP_PARAMETER && p->scan->variations[first->id] == SAME_EACH_TRIP)
    return carry_lanes(p, lanes);
  int pieces;
  Node *joined = join_lanes(b, values, &pieces);
  p->is_poor |= pieces > MOST_PIECES && !(is_alike && first->op == OP_CONSTANT);
  return joined;
}

static Node *pack(Packer *p, Nodes lanes) {
  size_t size = (size_t)lanes.count * sizeof(Node *);
  Node *known = table_get(&p->packed, (const void *)lanes.at, size);
  if (known) return known;
  Node *array = pack_anew(p, lanes);
  return *table_slot(p->edit.b.arena, &p->packed, (const void *)lanes.at, size) = array;
}

typedef LIST(Nodes *) Groups;

static Groups find_groups(const Packer *p) {
  Arena *arena = p->edit.b.arena;
  const Function *body = p->scan->body;
  Table by_colour = {0};
  Groups groups = {0};
  for (int carry = 0; carry < body->results.count; carry++) {
    const Node *next = body->results.at[carry];
    if (lane_operands(next) < 0 || p->scan->is_tested[carry]) continue;
    uint64_t key[] = {p->colours[next->id], next->shape.dtype, node_rank(next),
                      node_elements(next)};
    Nodes **group = (Nodes **)table_slot(arena, &by_colour, key, sizeof key);
    if (!*group) *group = NEW(arena, Nodes, 1);
    PUSH(arena, *group, body->parameters.at[carry]);
    if ((*group)->count == LEAST_LANES) PUSH(arena, &groups, *group);
  }
  return groups;
}

// Gives a group its carry. The old ones are its lanes from then on, and only pass through.
static void begin_group(Packer *p, Nodes group, CarriedLanes *lanes) {
  Node *array = carry_lanes(p, group);
  for (int lane = 0; lane < group.count; lane++) {
    int carry = node_index(group.at[lane]);
    Node **value = &p->edit.values[group.at[lane]->id];
    p->edit.next.at[carry] = *value;
    *value = build_pick(&p->edit.b, array, node_rank(array) - 1, lane);
    PUSH(p->edit.b.arena, lanes, (CarriedLane){carry, node_index(array), lane});
  }
}

CarriedLanes scan_pack_lanes(Scan *scan) {
  int old_count = scan->initial.count;
  CarriedLanes lanes = {0};
  if (old_count <= LEAST_LANES) return lanes;
  Packer p = {scan_begin_edit(scan), scan};
  find_colours(&p);
  Groups groups = find_groups(&p);
  if (!groups.count) return lanes;
  EACH (group, groups) begin_group(&p, **group, &lanes);
  scan_edit_nodes(&p.edit, NULL, NULL);
  for (int i = 0; i < groups.count; i++) {
    Nodes next = {0};
    EACH (parameter, *groups.at[i])
      PUSH(p.edit.b.arena, &next, scan->body->results.at[node_index(*parameter)]);
    Node *array = pack(&p, next);
    p.edit.next.at[old_count + i] = array;
  }
  if (p.is_poor) {
    scan->initial.count = old_count;
    return (CarriedLanes){0};
  }
  scan_end_edit(&p.edit);
  return lanes;
}

void scan_unpack_lanes(Builder *b, CarriedLanes lanes, Nodes last) {
  EACH (lane, lanes) {
    Node *array = last.at[lane->array];
    last.at[lane->carry] = build_pick(b, array, node_rank(array) - 1, lane->lane);
  }
}
