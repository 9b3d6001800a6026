// Bitcasts that split or join elements, as shifts. The first of the narrow elements is the lowest.
#include "passes/expand_families.h"

// Unless an element is narrower than a byte, the bytes do not change. A copy is quicker than
// shifts, but a small array gains more from being folded or fused.
enum { LEAST_COPIED_BYTES = 1 << 14 };

// The unsigned type that holds the bits of a real element.
static Dtype word_dtype(Builder *b, Dtype dtype) {
  Dtype word = dtype == DTYPE_PRED ? dtype : dtype_of(KIND_UNSIGNED, dtype_bits(dtype));
  if (word == DTYPE_NONE)
    fail_at(b->arena, b->source, SY_UNIMPLEMENTED, "a bitcast cannot split or join %s elements",
            dtype_name(dtype));
  return word;
}

static Node *piece_shifts(Builder *b, Shape shape, Dtype piece) {
  Node *index = build_iota(b, shape, shape.dims.count - 1);
  return build_with_int(b, OP_MULTIPLY, index, dtype_bits(piece));
}

static Node *split_words(Builder *b, Node *words, Dtype piece) {
  int64_t count = dtype_bits(words->shape.dtype) / dtype_bits(piece);
  Ints dims = ints_join(b->arena, words->shape.dims, INTS(count));
  Node *copies = build_broadcast(b, words, dims, ints_range(b->arena, 0, dims.count - 1));
  Node *low = build_binary(b, OP_SHIFT_RIGHT, copies, piece_shifts(b, copies->shape, piece));
  if (piece == DTYPE_PRED) low = build_with_int(b, OP_AND, low, 1);
  return build_convert(b, low, piece);
}

static Node *join_words(Builder *b, Node *pieces, Shape joined) {
  Dtype piece = pieces->shape.dtype;
  Ints dims = ints_join(b->arena, joined.dims, INTS(dtype_bits(joined.dtype) / dtype_bits(piece)));
  Node *wide = build_convert(b, build_reshape(b, pieces, dims), joined.dtype);
  Node *placed = build_binary(b, OP_SHIFT_LEFT, wide, piece_shifts(b, wide->shape, piece));
  return build_reduce(b, OP_OR, placed, INTS(joined.dims.count));
}

Nodes expand_bitcast_to_shifts(Builder *b, const Node *draft) {
  Node *x = node_operand(draft, 0);
  if (dtype_is_complex(x->shape.dtype))
    x = build_stack(b, NODES(build_unary(b, OP_REAL, x), build_unary(b, OP_IMAG, x)), node_rank(x));
  Shape result = result_shape(draft, 0);
  bool to_complex = dtype_is_complex(result.dtype);
  Dtype part = dtype_real(result.dtype);
  Shape target = {word_dtype(b, part),
                  to_complex ? ints_join(b->arena, result.dims, INTS(2)) : result.dims};

  Node *words = build_bitcast(b, x, word_dtype(b, x->shape.dtype));
  int from_bits = dtype_bits(words->shape.dtype);
  if (from_bits > dtype_bits(part)) words = split_words(b, words, target.dtype);
  if (from_bits < dtype_bits(part)) words = join_words(b, words, target);
  Node *y = build_bitcast(b, build_reshape(b, words, target.dims), part);
  if (to_complex) {
    int last = result.dims.count;
    y = build_binary(b, OP_COMPLEX, build_pick(b, y, last, 0), build_pick(b, y, last, 1));
  }
  return nodes_of_one(b->arena, y);
}

Nodes expand_bitcast(Builder *b, const Node *draft) {
  Node *x = node_operand(draft, 0);
  int64_t bytes = shape_bytes(x->shape);
  if (bytes >= LEAST_COPIED_BYTES && bytes == shape_bytes(result_shape(draft, 0)))
    return build_routine(b, ROUTINE_COPY, &bytes, sizeof bytes, NODES(x),
                         SHAPES(result_shape(draft, 0)));
  return expand_bitcast_to_shifts(b, draft);
}
