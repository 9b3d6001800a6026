// Collectives that have a root, which may be chosen while running, in terms of the graph's.
#include "formats/mlir/importer.h"

static Attrs attrs_with(Arena *arena, Attrs attrs, Attr change) {
  Attrs changed = {0};
  EACH (attr, attrs)
    if (attr->key != change.key) PUSH(arena, &changed, *attr);
  PUSH(arena, &changed, change);
  return changed;
}

// `x` as the member of each group has it whose position is `root`, or the first if that is NULL.
static Node *broadcast_from(Import *im, Attrs attrs, Node *x, Node *root) {
  Builder *b = im->b;
  Node *value = build(b, (Draft){OP_BROADCAST_FROM, NODES(x), attrs});
  Ints groups = node_ints(&(Node){.attrs = attrs}, ATTR_GROUPS);
  int64_t width = node_int(&(Node){.attrs = attrs}, ATTR_GROUP_SIZE);
  for (int64_t rank = 1; root && rank < width; rank++) {
    Ints turned = ints_copy(im->arena, groups);
    for (int i = 0; i < groups.count; i++)
      turned.at[i] = groups.at[i - i % width + (i + rank) % width];
    Attrs from_rank = attrs_with(im->arena, attrs, (Attr){ATTR_GROUPS, .ints = turned});
    Node *is_root = build_compare_int(b, COMPARE_EQ, root, rank);
    value = build_select(b, build_repeat(b, is_root, x->shape.dims),
                         build(b, (Draft){OP_BROADCAST_FROM, NODES(x), from_rank}), value);
  }
  return value;
}

static Node *reduce_to(Import *im, Attrs attrs, Node *x, Node *root, Functions combiner) {
  Builder *b = im->b;
  bool by_partition = node_int(&(Node){.attrs = attrs}, ATTR_CHANNEL) > 0;
  Attrs among = attrs_with(im->arena, attrs, (Attr){ATTR_GLOBAL_IDS, .integer = by_partition});
  Node *total = build(b, (Draft){OP_ALL_REDUCE, NODES(x), among, combiner});
  Node *id = build(b, (Draft){by_partition ? OP_PARTITION_ID : OP_REPLICA_ID});
  Node *is_root = build_compare(b, COMPARE_EQ, id, broadcast_from(im, attrs, id, root));
  return build_select(b, build_repeat(b, is_root, total->shape.dims), total,
                      build_full(b, total->shape, 0));
}

// With a dynamic root, the last operand holds the root of each of the others.
Nodes import_rooted(Import *im) {
  bool is_reduce = im->op->regions.count, has_roots = import_int(im, "has_dynamic_root", 0);
  if (!is_reduce && !has_roots) return import_plain(im);
  Attrs attrs = import_attrs(im);
  Functions combiner = import_regions(im);
  Nodes values = {0};
  for (int i = 0; i < im->operands.count - has_roots; i++) {
    Node *x = im->operands.at[i], *roots = im->operands.at[im->operands.count - 1];
    Node *root =
        has_roots ? build_reshape(im->b, build_slice(im->b, roots, INTS(i), INTS(i + 1), NO_INTS),
                                  NO_INTS)
                  : NULL;
    PUSH(im->arena, &values,
         is_reduce ? reduce_to(im, attrs, x, root, combiner) : broadcast_from(im, attrs, x, root));
  }
  return values;
}
