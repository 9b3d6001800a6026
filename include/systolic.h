// Systolic compiles XLA programs (HLO or StableHLO) and runs them.
//
// Conventions:
//  - A function that can fail returns an sy_status, and writes its `out_` parameters only on
//    success. The library never exits or prints.
//  - The caller owns what an `out_` parameter receives, and gives it up with the matching
//    `_release` function, which accepts NULL. Objects keep alive what they need, so they may be
//    released in any order.
//  - Pointers passed in are not kept beyond the call, and pointers returned are valid as long as
//    the object that they came from, unless a comment says otherwise.
//  - Every function may be called from several threads at once, on the same objects.
//  - A zeroed options structure, or NULL, asks for the defaults.
#ifndef SYSTOLIC_H
#define SYSTOLIC_H

#include "systolic_status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// "major.minor.patch"
SY_API const char *sy_version(void);

// ---- Shapes -------------------------------------------------------------------------------------

// An element takes a whole number of bytes; a narrower one sits in the low bits of its own byte.
// A pred is 0 or 1. A token orders effects and has no bytes; any empty array may be passed as one.
// clang-format off
typedef enum sy_dtype {
  SY_TOKEN = 1, SY_PRED,
  SY_S2, SY_S4, SY_S8, SY_S16, SY_S32, SY_S64,
  SY_U2, SY_U4, SY_U8, SY_U16, SY_U32, SY_U64,
  SY_F4E2M1FN, SY_F6E2M3FN, SY_F6E3M2FN,
  SY_F8E3M4, SY_F8E4M3, SY_F8E4M3FN, SY_F8E4M3FNUZ, SY_F8E4M3B11FNUZ,
  SY_F8E5M2, SY_F8E5M2FNUZ, SY_F8E8M0FNU,
  SY_BF16, SY_F16, SY_F32, SY_F64,
  SY_C64, SY_C128,
} sy_dtype;
// clang-format on

typedef enum sy_kind {
  SY_KIND_NONE,
  SY_KIND_PRED,
  SY_KIND_SIGNED,
  SY_KIND_UNSIGNED,
  SY_KIND_FLOAT,
  SY_KIND_COMPLEX,
} sy_kind;

// As HLO spells it: "f32".
SY_API const char *sy_dtype_name(sy_dtype dtype);
SY_API sy_kind sy_dtype_kind(sy_dtype dtype);
SY_API size_t sy_dtype_bytes(sy_dtype dtype);

// One element in memory, as a double. A complex one gives its real part and takes a zero imaginary
// part. Floats round to nearest even, and integers wrap.
SY_API double sy_element_get(sy_dtype dtype, const void *element);
SY_API void sy_element_set(sy_dtype dtype, void *element, double value);

// Each `_format` function works as snprintf does: it writes at most `size` bytes, terminator
// included, and returns the length of the whole text.
SY_API size_t sy_element_format(sy_dtype dtype, const void *element, char *text, size_t size);

// Arrays are dense and row-major, unless a buffer is given a layout (systolic_memory.h).
typedef struct sy_shape {
  sy_dtype dtype;
  int rank;
  const int64_t *dims;
} sy_shape;

SY_API int64_t sy_shape_elements(sy_shape shape);
SY_API size_t sy_shape_bytes(sy_shape shape);
// "f32[2,3]"
SY_API size_t sy_shape_format(sy_shape shape, char *text, size_t size);

// ---- Clients and devices ------------------------------------------------------------------------

typedef struct sy_client sy_client;
typedef struct sy_device sy_device; // Belongs to its client.

// Opens the devices that `name` stands for. NULL means $SYSTOLIC_DEVICE, or else "host": this
// machine's CPU as one device. "host-8" is the same CPU as eight, and "v5e-8" or "v5p:4x4x8" is a
// virtual TPU slice. "tpu" and "pjrt:PATH" are real devices (systolic_hardware.h).
// Under mpirun, the ranks share several devices out, and this waits for them all. They must then
// run the programs that they have in common in the same order.
SY_FALLIBLE sy_client_create(const char *name, sy_client **out_client);
SY_API void sy_client_release(sy_client *client);
SY_API int sy_client_device_count(const sy_client *client);
// This process's rank among those that share the devices; 0 if it has them all.
SY_API int sy_client_process(const sy_client *client);
// NULL if `index` is out of range.
SY_API sy_device *sy_client_device(sy_client *client, int index);

typedef struct sy_device_info {
  int id;
  const char *kind; // "host", or a chip as JAX names it: "TPU v5 lite".
  const char *isa;  // The instruction set that kernels use: "avx2".
  int threads;      // The most that one execution uses.
  int process;      // The rank that has it.
  bool is_local;    // Whether that is this one. Only then can it hold buffers.
  // A virtual TPU computes on this machine's CPU, with the chip's numerics and HBM limit.
  bool is_virtual;
  int slice, coords[3], core_on_chip, core_count;
} sy_device_info;

SY_API const sy_device_info *sy_device_describe(const sy_device *device);

// A device that stands for the same one, but keeps its buffers in the host's memory, where they
// count against no limit of the device. systolic_memory.h has the other memory spaces.
SY_API sy_device *sy_device_host_memory(sy_device *device);

// Counts the memory of buffers and of running programs' temporaries, but not borrowed memory.
typedef struct sy_memory_stats {
  size_t bytes_in_use, peak_bytes_in_use;
  size_t bytes_cached; // Freed, and kept for reuse.
  size_t largest_allocation;
  int64_t allocation_count, failure_count;
  size_t bytes_limit; // Or 0 if there is none but the host's.
  // Of the free blocks that the allocator has mapped, as far as the limit lets them be used: the
  // largest, and the share of their bytes that lies outside it.
  size_t largest_free_block;
  double fragmentation;
  // On a virtual TPU, the bytes are those that the chip would need, with padding. It has no
  // addresses, so the two figures above are absent: 0.
  bool is_modelled;
} sy_memory_stats;

SY_API sy_memory_stats sy_device_memory_stats(sy_device *device);
// The seconds that a virtual TPU's runs so far would have taken on the chip, with its waits for
// other devices. Modelled as by sy_estimate, not measured; 0 for any other device.
SY_API double sy_device_modelled_clock(sy_device *device);

// ---- Buffers ------------------------------------------------------------------------------------

// An array on a device. It is reference counted, and does not change while anyone holds it.
typedef struct sy_buffer sy_buffer;

// Copies `data`, which may be NULL for zeros.
SY_FALLIBLE sy_buffer_create(sy_device *device, sy_shape shape, const void *data,
                             sy_buffer **out_buffer);
// Copies an array whose first element is at `data`. Strides may be zero or negative.
SY_FALLIBLE sy_buffer_create_strided(sy_device *device, sy_shape shape, const void *data,
                                     const int64_t *byte_strides, sy_buffer **out_buffer);
// Uses `data` where it is, and never writes to it. It must be aligned to its elements (to their
// parts, if complex) and stay unchanged until the library calls `release(context)`, from any
// thread. `release` is not called if this function fails. If it is NULL, the loan ends with the
// buffer.
SY_FALLIBLE sy_buffer_borrow(sy_device *device, sy_shape shape, const void *data,
                             void (*release)(void *context), void *context, sy_buffer **out_buffer);
// The same array on `device`, which may be the buffer's own. A large array's memory is shared with
// another device, not copied.
SY_FALLIBLE sy_buffer_copy(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer);
// Adds a reference, and returns `buffer`.
SY_API sy_buffer *sy_buffer_retain(sy_buffer *buffer);
SY_API void sy_buffer_release(sy_buffer *buffer);

SY_API sy_shape sy_buffer_shape(const sy_buffer *buffer);
SY_API sy_device *sy_buffer_device(const sy_buffer *buffer);
// The elements as they are stored, without a copy. Those of a PJRT device are copied to the host at
// the first call, which gives NULL if that fails; sy_buffer_read says why.
SY_API const void *sy_buffer_data(const sy_buffer *buffer);
// Copies the elements out. `size` must be that of the shape.
SY_FALLIBLE sy_buffer_read(const sy_buffer *buffer, void *data, size_t size);
// Copies them to an array whose first element is at `data`.
SY_FALLIBLE sy_buffer_read_strided(const sy_buffer *buffer, void *data,
                                   const int64_t *byte_strides);

// ---- Tensor files -------------------------------------------------------------------------------

// The arrays of one .npy, .npz or .safetensors file, in the file's order.
typedef struct sy_tensors sy_tensors;

// Tells the format from the content. Arrays may be mapped, so the file must not change while any
// of its buffers lives.
SY_FALLIBLE sy_tensors_load(sy_device *device, const char *path, sy_tensors **out_tensors);
SY_API void sy_tensors_release(sy_tensors *tensors);
SY_API int sy_tensors_count(const sy_tensors *tensors);
// NULL for the array of a .npy file, which has no name.
SY_API const char *sy_tensors_name(const sy_tensors *tensors, int index);
// Retain the buffer to use it after `tensors` is released, or to donate it.
SY_API sy_buffer *sy_tensors_buffer(const sy_tensors *tensors, int index);
// The same by name, or NULL.
SY_API sy_buffer *sy_tensors_find(const sy_tensors *tensors, const char *name);
// Whether the array may be given to a parameter of this type. NumPy records bf16, fp8 and int4 only
// as opaque bytes, so such an array stands for any of those types that has its size.
SY_API bool sy_tensors_accepts(const sy_tensors *tensors, int index, sy_dtype dtype);

// Writes a .npy file, whole or not at all.
SY_FALLIBLE sy_buffer_save(const sy_buffer *buffer, const char *path);

// ---- Programs -----------------------------------------------------------------------------------

// A computation that has been read and checked, and is not yet tied to a device.
typedef struct sy_program sy_program;

// Reads HLO text, StableHLO text or bytecode, a jax.export file or the program in a saved
// executable, told apart by content. `entry` is the function to run, or NULL for the program's own
// choice. `name` stands for the file in messages.
SY_FALLIBLE sy_program_parse(const void *bytes, size_t size, const char *name, const char *entry,
                             sy_program **out_program);
SY_FALLIBLE sy_program_load(const char *path, const char *entry, sy_program **out_program);
SY_API void sy_program_release(sy_program *program);

// HLO text that reads back as the same program.
SY_FALLIBLE sy_program_text(const sy_program *program, char **out_text);
SY_API void sy_text_release(char *text);

// ---- Calls from a program to its host -----------------------------------------------------------

typedef enum sy_call_kind {
  SY_CALL_CUSTOM,
  SY_CALL_SEND,
  SY_CALL_RECV,
  SY_CALL_INFEED,
  SY_CALL_OUTFEED,
} sy_call_kind;

// One such op in a program. What it points to is valid as long as the executable, and so is the
// call that a binder is given.
typedef struct sy_call {
  sy_call_kind kind;
  const char *target; // Of a custom call.
  const char *config; // A string as given, or a dictionary as MLIR text.
  size_t config_size;
  int api_version;
  int64_t channel;   // Of a send or a recv.
  const char *place; // "file:line:column", or "".
  int operand_count, result_count;
  const sy_shape *shapes; // The operands, then the results. Tokens are listed too.
  int device;             // For a handler: which of the signature's devices is calling.
} sy_call;

typedef struct sy_handler {
  // Reads the operands and writes the results; `data` parallels `call->shapes`. Runs on the thread
  // that called sy_execute, whose options supply `context`, and may use the library. Over PJRT
  // it may run on the plugin's thread instead, while that one waits.
  sy_status (*run)(void *state, void *context, const sy_call *call, void *const *data);
  void *state;
  void (*release)(void *state); // Optional. Called when the executable goes.
} sy_handler;

// Sets the handler of a call at compile time, or leaves it zeroed if it does not know the call.
typedef sy_status sy_binder(void *context, const sy_call *call, sy_handler *out_handler);

// ---- Compiling ----------------------------------------------------------------------------------

typedef enum sy_executor {
  SY_EXECUTOR_DEFAULT, // $SYSTOLIC_EXECUTOR ("auto", "interpreter" or "native"), or else auto.
  SY_EXECUTOR_AUTO,    // A kernel is interpreted until compiling it pays.
  SY_EXECUTOR_INTERPRETER,
  SY_EXECUTOR_NATIVE,
} sy_executor;

// How the all-reduces of gradients travel: as they are, as bf16, or as int8 with scales.
typedef enum sy_compression { SY_COMPRESS_NONE, SY_COMPRESS_BF16, SY_COMPRESS_INT8 } sy_compression;

typedef struct sy_compile_options {
  bool unoptimized;            // Turns every optimisation off, constant folding included.
  const char *disabled_passes; // Names from sy_pass_name, separated by commas.
  int fusion_limit;            // The most ops in one kernel.
  sy_executor executor;
  // Hides the values of the program's constants from the optimiser, so that a test whose inputs are
  // constants runs its kernels instead of being folded. The signature stays the same.
  bool lift_constants;
  const char *dump_directory; // Receives a file for each stage, and is made if missing.
  // Asked about every call to the host. The check.* calls of StableHLO's tests have handlers
  // built in; any other call that is left without one fails the compilation.
  sy_binder *bind;
  void *bind_context;
  // The ids of the program's devices: for each replica, those of its partitions. By default they
  // are the first of this process, or if it has too few, of the client.
  const int *devices;
  int device_count;
  // Every partition holds the whole of a parameter, or a result, that the program gives no
  // sharding. By default the compiler chooses one.
  bool replicate_parameters, replicate_results;
  sy_compression gradient_compression;
  // Spreads the program over `devices`, or all the client's, by the best plan of sy_plan. A program
  // that is already for several keeps its number of devices and the shardings that it states.
  bool auto_shard;
  // Rounds the f32 operands of dots and convolutions to bf16, unless they ask for a higher
  // precision. Their sums stay in f32.
  bool bf16_products;
  bool uncached; // Neither looks in the caches (systolic_cache.h) nor adds to them.
  // Runs the plan and the machine code in a saved executable, if they are for this build and CPU,
  // instead of compiling its program. They can do anything, so set it only for a file that you
  // trust.
  bool trust_saved_code;
} sy_compile_options;

// The optimisations that can be turned off; NULL past the last.
SY_API const char *sy_pass_name(int index);

// The program as the graph passes leave it, for sy_program_text. A sharded program becomes the one
// that each device runs.
SY_FALLIBLE sy_program_optimize(sy_program *program, const sy_compile_options *options,
                                sy_program **out_program);

typedef struct sy_executable sy_executable;

SY_FALLIBLE sy_compile(sy_client *client, const sy_program *program,
                       const sy_compile_options *options, sy_executable **out_executable);
// These two read as sy_program_parse does, and compile; a program in the caches is not even read.
// They also load what sy_executable_save wrote.
SY_FALLIBLE sy_compile_bytes(sy_client *client, const void *bytes, size_t size, const char *name,
                             const char *entry, const sy_compile_options *options,
                             sy_executable **out_executable);
SY_FALLIBLE sy_compile_file(sy_client *client, const char *path, const sy_compile_options *options,
                            sy_executable **out_executable);
// The program that it was compiled from.
SY_FALLIBLE sy_executable_program(const sy_executable *executable, sy_program **out_program);
// Adds a reference, and returns `executable`.
SY_API sy_executable *sy_executable_retain(sy_executable *executable);
SY_API void sy_executable_release(sy_executable *executable);

// An array is cut into a grid of equal shards, of which the last along an axis may end in padding.
// The grid has an axis for each of the array's, and two more.
typedef struct sy_sharding {
  const int64_t *tiles;
  int64_t unreduced;         // The array is the sum of this many terms,
  int64_t replicated;        // and each shard has this many copies.
  const int64_t *partitions; // The one that holds each place of the grid, in row-major order.
} sy_sharding;

typedef struct sy_port {
  const char *name; // Or NULL.
  sy_shape shape;   // On one device.
  sy_shape whole_shape;
  sy_sharding sharding;
  const char *memory_kind; // What the program asks for, or NULL.
  // The order of dimensions that it asks for, or NULL for row-major. This is for sy_buffer_copy_as:
  // an input may have any layout, and a result is row-major.
  const int64_t *minor_to_major;
  // Of a parameter: whether the program offers its memory for reuse.
  bool donatable;
  // The result that takes over this parameter's memory, or the other way round; or -1.
  int alias;
} sy_port;

// Tuples are flattened.
typedef struct sy_signature {
  const char *name;
  int parameter_count, result_count;
  const sy_port *parameters, *results;
  int replica_count, partition_count;
  int device_count; // Only those of this process are listed.
  sy_device *const *devices;
  const int *positions; // For each device: replica * partition_count + partition.
} sy_signature;

SY_API const sy_signature *sy_executable_signature(const sy_executable *executable);

// What one run takes of each device. Work is counted from the plan, and the body of a loop is
// counted once.
typedef struct sy_cost {
  double flops, bytes_moved;
  bool has_loops;
  double most_trips; // Of any loop's body: 1 without loops, infinity if that depends on the data.
  int host_call_count;
  size_t parameter_bytes, result_bytes;
  size_t aliased_bytes; // Counted in both of those.
  size_t temporary_bytes, constant_bytes;
  double modelled_seconds; // On a virtual TPU whose links are all up; otherwise 0.
} sy_cost;

SY_API const sy_cost *sy_executable_cost(const sy_executable *executable);

// ---- Executing ----------------------------------------------------------------------------------

// Stops the executions that watch it, between two tiles of a step or two trips of a loop, with
// SY_CANCELLED.
typedef struct sy_cancellation {
  bool requested; // Starts false, and is set only through sy_cancel.
} sy_cancellation;

// Safe in a signal handler.
SY_API void sy_cancel(sy_cancellation *cancellation);

typedef struct sy_execute_options {
  // A flag for each input. Where it is set, the call takes over the caller's reference, even if it
  // fails. An aliased result then reuses the input's memory, unless that is borrowed or someone
  // else still holds it. In every other case an aliased input is copied first.
  const bool *donate;
  const sy_cancellation *cancellation;
  void *context; // For handlers.
  // As many of the client's devices as the signature lists, to run on instead. Over PJRT only a
  // program for one device can move, and none can that spans several ranks.
  sy_device *const *devices;
} sy_execute_options;

// Runs on the calling thread, helped by the pool, and returns when the results are complete.
// Each array holds the buffers of the signature's first device, then those of its second, and so
// on, and each count is that of the whole array. The two arrays may overlap.
SY_FALLIBLE sy_execute(sy_executable *executable, sy_buffer *const *inputs, int input_count,
                       const sy_execute_options *options, sy_buffer **out_results,
                       int result_count);

// The part of a whole array that one of the signature's devices takes for a parameter. If that
// is all of it, and it is there already, this is another reference to `whole`.
SY_FALLIBLE sy_shard_input(const sy_executable *executable, int parameter, int device,
                           sy_buffer *whole, sy_buffer **out_shard);
// One replica's result as a whole array, from all that sy_execute gave. Every rank that has a
// device of the program must call it.
SY_FALLIBLE sy_join_result(const sy_executable *executable, int result, int replica,
                           sy_buffer *const *results, sy_buffer **out_whole);
// As sy_execute, on whole arrays from any device: it shards the inputs, gives every replica the
// same ones, and joins the results of the first.
SY_FALLIBLE sy_execute_whole(sy_executable *executable, sy_buffer *const *inputs, int input_count,
                             sy_buffer **out_results, int result_count);

#ifdef __cplusplus
}
#endif
#endif
