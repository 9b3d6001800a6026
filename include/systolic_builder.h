// Building a program call by call, and running one operation on buffers. The conventions of
// systolic.h hold, with these differences:
//  - A builder belongs to one thread at a time. Its values, regions and lists die with it.
//  - Nothing needs checking on the way. The first error is kept, every later call does nothing and
//    gives NULL or an empty list, and sy_builder_finish returns the error.
//  - Shapes are inferred. Element types are never promoted.
#ifndef SYSTOLIC_BUILDER_H
#define SYSTOLIC_BUILDER_H

#include "systolic.h"

#ifdef __cplusplus
#include <initializer_list>
extern "C" {
#endif

typedef struct sy_builder sy_builder;
typedef struct sy_value sy_value;   // An array that the program will compute.
typedef struct sy_region sy_region; // A function: a loop's body, a branch, a combiner.

// ---- Lists --------------------------------------------------------------------------------------

typedef struct sy_ints {
  const int64_t *at;
  int count;
} sy_ints;

typedef struct sy_values {
  sy_value *const *at;
  int count;
} sy_values;

typedef struct sy_regions {
  sy_region *const *at;
  int count;
} sy_regions;

typedef struct sy_shapes {
  const sy_shape *at;
  int count;
} sy_shapes;

// A list written in place lasts until the end of its block; in C++, of its statement.
#ifdef __cplusplus
extern "C++" template <class List, class Item> List sy_list(std::initializer_list<Item> items) {
  return List{items.begin(), static_cast<int>(items.size())};
}
#define SY_LIST(List, Item, ...) (sy_list<List, Item>({__VA_ARGS__}))
#define SY_NO_INTS (sy_ints{})
#else
#define SY_LIST(List, Item, ...)                                                                   \
  ((List){(Item[]){__VA_ARGS__}, (int)(sizeof((Item[]){__VA_ARGS__}) / sizeof(Item))})
#define SY_NO_INTS ((sy_ints){0})
#endif
#define SY_INTS(...) SY_LIST(sy_ints, int64_t, __VA_ARGS__)
#define SY_VALUES(...) SY_LIST(sy_values, sy_value *, __VA_ARGS__)
#define SY_REGIONS(...) SY_LIST(sy_regions, sy_region *, __VA_ARGS__)
#define SY_SHAPES(...) SY_LIST(sy_shapes, sy_shape, __VA_ARGS__)

// SY_SHAPE(SY_F32, 2, 3) is f32[2,3]. A scalar's is sy_shape_of(SY_F32, SY_NO_INTS).
#define SY_SHAPE(dtype, ...) sy_shape_of(dtype, SY_INTS(__VA_ARGS__))
SY_API sy_shape sy_shape_of(sy_dtype dtype, sy_ints dims);

// NULL if there is no such item, as after an error.
SY_API sy_value *sy_item(sy_values values, int index);
// After an error, a shape with no dimensions and the type 0.
SY_API sy_shape sy_value_shape(const sy_value *value);

// ---- Builders -----------------------------------------------------------------------------------

// NULL if memory runs out; every function here accepts that as a builder with an error.
SY_API sy_builder *sy_builder_create(const char *name);
// Releases the builder, whether or not it succeeds.
SY_FALLIBLE sy_builder_finish(sy_builder *b, sy_values results, sy_program **out_program);
// For a builder that will not be finished.
SY_API void sy_builder_release(sy_builder *b);
// Takes over an error of the caller's own, and keeps it if it is the first.
SY_API void sy_builder_fail(sy_builder *b, sy_status status);

// Gives a place to the ops that follow, for errors and profiles, and returns `b`.
SY_API sy_builder *sy_builder_at(sy_builder *b, const char *file, int line);
#define SY_HERE(b) sy_builder_at(b, __FILE__, __LINE__)

// The next parameter of the open region, or of the program. `name` may be NULL.
SY_API sy_value *sy_parameter(sy_builder *b, const char *name, sy_shape shape);
// Lets the result numbered `result` take over the memory of a parameter that is donated.
SY_API void sy_alias(sy_builder *b, sy_value *parameter, int result);

// Copies the elements.
SY_API sy_value *sy_constant(sy_builder *b, sy_shape shape, const void *elements);
SY_API sy_value *sy_scalar(sy_builder *b, sy_dtype dtype, double value);
SY_API sy_value *sy_full(sy_builder *b, sy_shape shape, double value);
// Each element is its position along `axis`.
SY_API sy_value *sy_iota(sy_builder *b, sy_shape shape, int axis);

// ---- Operations on whole arrays -----------------------------------------------------------------

// Operands of those that work element by element are broadcast as NumPy does it. An axis may be
// negative, to count from the last.
// clang-format off
typedef enum sy_opcode {
  // x
  SY_OP_ABS = 1, SY_OP_NEGATE, SY_OP_SIGN, SY_OP_NOT, SY_OP_CLZ, SY_OP_POPCNT,
  SY_OP_CEIL, SY_OP_FLOOR, SY_OP_ROUND_AWAY, SY_OP_ROUND_EVEN, SY_OP_IS_FINITE, SY_OP_REAL,
  SY_OP_IMAG, SY_OP_SQRT, SY_OP_RSQRT, SY_OP_CBRT, SY_OP_EXP, SY_OP_EXPM1, SY_OP_LOG, SY_OP_LOG1P,
  SY_OP_SIN, SY_OP_COS, SY_OP_TAN, SY_OP_ASIN, SY_OP_ACOS, SY_OP_ATAN,
  SY_OP_SINH, SY_OP_COSH, SY_OP_TANH, SY_OP_ASINH, SY_OP_ACOSH, SY_OP_ATANH,
  SY_OP_ERF, SY_OP_ERFC, SY_OP_ERF_INV, SY_OP_LGAMMA, SY_OP_DIGAMMA, SY_OP_BESSEL_I1E,
  SY_OP_RELU, SY_OP_SIGMOID, SY_OP_GELU, SY_OP_GELU_TANH, SY_OP_SWISH,
  // x, y
  SY_OP_ADD, SY_OP_SUBTRACT, SY_OP_MULTIPLY, SY_OP_DIVIDE, SY_OP_REMAINDER, SY_OP_POWER,
  SY_OP_MAXIMUM, SY_OP_MINIMUM, SY_OP_AND, SY_OP_OR, SY_OP_XOR,
  SY_OP_SHIFT_LEFT, SY_OP_SHIFT_RIGHT, SY_OP_SHIFT_SIGNED, SY_OP_MULHI,
  SY_OP_COMPLEX, SY_OP_NEXT_AFTER, SY_OP_ATAN2, SY_OP_ZETA, SY_OP_POLYGAMMA,
  SY_OP_EQUAL, SY_OP_NOT_EQUAL, SY_OP_GREATER_EQUAL, SY_OP_GREATER, SY_OP_LESS_EQUAL, SY_OP_LESS,
  SY_OP_SELECT,     // condition, if true, if false
  SY_OP_CLAMP,      // lowest, x, highest
  SY_OP_FMA,        // x, y, z: x * y + z, rounded once
  SY_OP_CONVERT,    // x; dtype
  SY_OP_TRANSPOSE,  // x; axes, a permutation (by default, reversed)
  // x; axes (by default, all), keep_dims. Preds are summed as s32, and the mean of integers is f32.
  SY_OP_SUM, SY_OP_MEAN, SY_OP_MAX, SY_OP_MIN, SY_OP_PRODUCT,
  // The same, giving as s32 the first such position, in row-major order along `axes`. A NaN wins.
  SY_OP_ARGMAX, SY_OP_ARGMIN,
  // x; axes (by default, the last)
  SY_OP_SOFTMAX, SY_OP_LOG_SOFTMAX,
  // x, [scale, [offset]]; axes (by default, the last), epsilon. The scale and offset are broadcast.
  SY_OP_LAYER_NORM, SY_OP_RMS_NORM,
  // x, scale, offset, [mean, variance]; axes (the one of features; by default, the last), epsilon.
  // Without a mean and a variance it takes those of x.
  SY_OP_BATCH_NORM,
  // x, y; transpose_x, transpose_y, dtype. As NumPy's, with vectors and broadcast batches.
  SY_OP_MATMUL,
  SY_OP_CONVOLUTION, // x, kernel; window, dtype
  // x; window, with sizes. Padding counts towards neither a maximum nor an average.
  SY_OP_MAX_POOL, SY_OP_AVERAGE_POOL,
  // query [.., heads, T, d], key [.., heads, S, d], value [.., heads, S, e], [mask]; causal, scale.
  // The key and the value may have fewer heads, each serving a run of the query's. The mask is
  // broadcast to [.., heads, T, S]: preds, true where a key is seen, or floats to add to the scores.
  SY_OP_ATTENTION,
  // table [rows, ..], ids. An id that is out of range gives NaN, or 0 in a table of integers.
  SY_OP_EMBEDDING,
  SY_OPCODE_END,
} sy_opcode;
// clang-format on

// Each list has an entry for each spatial axis, or is empty for 1s (for padding, 0s).
typedef struct sy_window {
  sy_ints sizes; // Of a pool.
  sy_ints strides, dilations;
  sy_ints pad_low, pad_high;
  bool pad_same;           // Pads so that the result has ceil(size / stride) positions.
  sy_ints input_dilations; // For a transposed convolution.
  int groups;              // Of features. As many as there are makes a depthwise convolution.
  // A letter for each axis: N for the batch, C for features, I and O for a kernel's input and
  // output features, and any others for spatial axes. At any rank the defaults are like "NHWC" and
  // "HWIO", or "OIHW" if the layout starts with "NC". The result has the layout of the input.
  const char *layout, *kernel_layout;
} sy_window;

// An operation reads only the fields that its opcode lists after the operands.
typedef struct sy_operation {
  sy_opcode opcode;
  sy_dtype dtype; // Of the result. For a product, by default that of the operands.
  sy_ints axes;
  bool keep_dims;
  bool transpose_x, transpose_y; // Swaps the last two axes.
  bool causal;                   // Query i sees keys 0 to i.
  double scale;                  // Of the scores; by default 1 / sqrt(d).
  double epsilon;
  sy_window window;
} sy_operation;

SY_API sy_value *sy_apply(sy_builder *b, const sy_operation *operation, sy_values operands);

// Runs one operation at once, on the device of its inputs. The client's cache keeps the executable.
SY_FALLIBLE sy_run_operation(const sy_operation *operation, sy_buffer *const *inputs,
                             int input_count, sy_buffer **out_result);

// Short forms of sy_apply. An optional operand may be NULL.
SY_API sy_value *sy_unary(sy_builder *b, sy_opcode opcode, sy_value *x);
SY_API sy_value *sy_binary(sy_builder *b, sy_opcode opcode, sy_value *x, sy_value *y);
SY_API sy_value *sy_add(sy_builder *b, sy_value *x, sy_value *y);
SY_API sy_value *sy_subtract(sy_builder *b, sy_value *x, sy_value *y);
SY_API sy_value *sy_multiply(sy_builder *b, sy_value *x, sy_value *y);
SY_API sy_value *sy_divide(sy_builder *b, sy_value *x, sy_value *y);
SY_API sy_value *sy_select(sy_builder *b, sy_value *condition, sy_value *if_true,
                           sy_value *if_false);
SY_API sy_value *sy_convert(sy_builder *b, sy_value *x, sy_dtype dtype);
SY_API sy_value *sy_transpose(sy_builder *b, sy_value *x, sy_ints permutation);
// From SY_OP_SUM to SY_OP_ARGMIN.
SY_API sy_value *sy_reduce(sy_builder *b, sy_opcode opcode, sy_value *x, sy_ints axes,
                           bool keep_dims);
SY_API sy_value *sy_softmax(sy_builder *b, sy_value *x, int axis);
SY_API sy_value *sy_layer_norm(sy_builder *b, sy_value *x, sy_value *scale, sy_value *offset,
                               double epsilon);
SY_API sy_value *sy_batch_norm(sy_builder *b, sy_value *x, sy_value *scale, sy_value *offset,
                               sy_value *mean, sy_value *variance, int feature_axis,
                               double epsilon);
SY_API sy_value *sy_matmul(sy_builder *b, sy_value *x, sy_value *y, bool transpose_x,
                           bool transpose_y);
SY_API sy_value *sy_convolution(sy_builder *b, sy_value *x, sy_value *kernel,
                                const sy_window *window);
SY_API sy_value *sy_attention(sy_builder *b, sy_value *query, sy_value *key, sy_value *value,
                              sy_value *mask, bool causal);
SY_API sy_value *sy_embedding(sy_builder *b, sy_value *table, sy_value *ids);

// ---- The graph's own ops ------------------------------------------------------------------------

// They mean what StableHLO's do, and count axes from 0. Empty strides are 1s, empty padding 0s.

// One dimension may be -1, to take the size that is left.
SY_API sy_value *sy_reshape(sy_builder *b, sy_value *x, sy_ints dims);
// Axis i of `x` becomes axes[i] of the result. With no `axes`, they become the last.
SY_API sy_value *sy_broadcast(sy_builder *b, sy_value *x, sy_ints dims, sy_ints axes);
SY_API sy_value *sy_bitcast(sy_builder *b, sy_value *x, sy_dtype dtype);
SY_API sy_value *sy_reverse(sy_builder *b, sy_value *x, sy_ints axes);
SY_API sy_value *sy_concatenate(sy_builder *b, sy_values pieces, int axis);
SY_API sy_value *sy_slice(sy_builder *b, sy_value *x, sy_ints starts, sy_ints limits,
                          sy_ints strides);
SY_API sy_value *sy_pad(sy_builder *b, sy_value *x, sy_value *padding, sy_ints low, sy_ints high,
                        sy_ints interior);
// `starts` has an integer scalar for each axis. They are clamped so that the slice fits.
SY_API sy_value *sy_dynamic_slice(sy_builder *b, sy_value *x, sy_values starts, sy_ints sizes);
SY_API sy_value *sy_update_slice(sy_builder *b, sy_value *x, sy_value *update, sy_values starts);

// The dimension numbers of a gather or a scatter.
typedef struct sy_indexing {
  sy_ints window_axes;    // offset_dims; update_window_dims
  sy_ints collapsed_axes; // collapsed_slice_dims; inserted_window_dims
  sy_ints index_map;      // start_index_map; scatter_dims_to_operand_dims
  sy_ints operand_batch, indices_batch;
  int index_vector_axis;
} sy_indexing;

SY_API sy_value *sy_gather(sy_builder *b, sy_value *x, sy_value *indices,
                           const sy_indexing *indexing, sy_ints slice_sizes);

typedef struct sy_dot_axes {
  sy_ints x_batch, y_batch, x_contracting, y_contracting;
} sy_dot_axes;

// `dtype` is that of the result, or 0 for that of `x`.
SY_API sy_value *sy_dot(sy_builder *b, sy_value *x, sy_value *y, const sy_dot_axes *axes,
                        sy_dtype dtype);
// The largest `count` along the last axis, and their positions.
SY_API sy_values sy_top_k(sy_builder *b, sy_value *x, int64_t count);

// Any op of the graph, as HLO text spells it and its attributes.
typedef struct sy_instruction {
  const char *name;       // "fft"
  const char *attributes; // "fft_type=RFFT, fft_length={8}"; or NULL.
  sy_values operands;     // Tuples are flattened.
  sy_regions regions;
  sy_shapes shapes; // Of the results, where they do not follow from the rest.
} sy_instruction;

SY_API sy_values sy_emit(sy_builder *b, const sy_instruction *instruction);

// ---- Regions ------------------------------------------------------------------------------------

// What is built between these two calls goes into a region, which may be used any number of times.
// Regions nest. One for sy_while, sy_if, sy_case or sy_invoke may use any value from around it; one
// that works on elements, only those of sy_scalar.
SY_API void sy_region_begin(sy_builder *b);
SY_API sy_region *sy_region_end(sy_builder *b, sy_values results);
// The region (x, y) -> x op y, on scalars.
SY_API sy_region *sy_combiner(sy_builder *b, sy_opcode opcode, sy_dtype dtype);

// Both regions take the state. The condition gives a pred, and the body the next state.
SY_API sy_values sy_while(sy_builder *b, sy_region *condition, sy_region *body, sy_values state);
SY_API sy_values sy_if(sy_builder *b, sy_value *condition, sy_region *if_true, sy_region *if_false,
                       sy_values arguments);
// An s32 picks a branch: the last, if it is out of range.
SY_API sy_values sy_case(sy_builder *b, sy_value *index, sy_regions branches, sy_values arguments);
SY_API sy_values sy_invoke(sy_builder *b, sy_region *function, sy_values arguments);

// A combiner takes a running scalar for each array, then an element of each, and gives new running
// scalars. For a fold or a scan it must be associative, with `initial` as its identity.
SY_API sy_values sy_fold(sy_builder *b, sy_values arrays, sy_values initial, sy_ints axes,
                         sy_region *combiner);
// Each element is the fold of those up to it; if `reverse`, of those from it on.
SY_API sy_values sy_scan(sy_builder *b, sy_values arrays, sy_values initial, int axis, bool reverse,
                         sy_region *combiner);
SY_API sy_values sy_scatter(sy_builder *b, sy_values arrays, sy_value *indices, sy_values updates,
                            const sy_indexing *indexing, sy_region *combiner);
// A stable sort. `is_before` takes two elements of the first array, two of the second, and so on.
SY_API sy_values sy_sort(sy_builder *b, sy_values arrays, int axis, sy_region *is_before);

// ---- Custom operations --------------------------------------------------------------------------

typedef struct sy_custom_op {
  const char *name; // Within a program, a name stands for one function and state.
  // As sy_handler's. It is given dense row-major arrays.
  sy_status (*run)(void *state, void *context, const sy_call *call, void *const *data);
  void *state; // Must outlive every executable of the program.
  // Runs each time that it is reached, in order, even if nothing uses its results. On a mesh, only
  // the first partition runs it.
  bool has_side_effects;
} sy_custom_op;

SY_API sy_values sy_custom(sy_builder *b, const sy_custom_op *op, sy_values operands,
                           sy_shapes result_shapes);

// ---- Several devices ----------------------------------------------------------------------------

// Partitions the program over a mesh of devices with named axes, major first: "data=2,model=4".
SY_API void sy_builder_mesh(sy_builder *b, const char *axes);
// Says how an array is cut, with an entry for each of its axes: "data,_" cuts its rows, and
// "_,data+model" its columns, over both axes of the mesh. "?" leaves an axis to the compiler. Said
// of a parameter or a result, it also fixes how the caller passes or receives it.
SY_API sy_value *sy_shard(sy_builder *b, sy_value *x, const char *axes);

// Runs this many copies of the program, each on its own inputs, joined by collectives.
SY_API void sy_builder_replicas(sy_builder *b, int count);
SY_API sy_value *sy_replica_id(sy_builder *b); // A u32.
// Among all replicas. sy_emit has groups, and the other collectives.
SY_API sy_value *sy_all_reduce(sy_builder *b, sy_opcode opcode, sy_value *x);
SY_API sy_value *sy_all_gather(sy_builder *b, sy_value *x, int axis);

#ifdef __cplusplus
}
#endif
#endif
