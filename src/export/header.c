// A model's header. Names come from the user's program, so nothing of them is written but ASCII
// letters, digits and underscores.
#include "base/table.h"
#include "export/exported.h"

#include <inttypes.h>
#include <string.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

// The keywords of C and C++, and lower-case macros of compilers and the C library.
static const char reserved_words[] =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class"
    " co_await co_return co_yield compl complex concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum errno explicit"
    " export extern false float for friend goto i386 if imaginary inline int linux long"
    " math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator or or_eq"
    " private protected public register reinterpret_cast requires restrict return short signed"
    " sizeof static static_assert static_cast stderr stdin stdout struct switch template this"
    " thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned"
    " using virtual void volatile while xor xor_eq I ";

// The runs of letters and digits in `text`, joined by underscores.
static const char *words_of(Arena *arena, const char *text) {
  Text words = {arena};
  while (*(text += strcspn(text, LOWER UPPER DIGITS))) {
    int length = (int)strspn(text, LOWER UPPER DIGITS);
    text_format(&words, "%s%.*s", words.size ? "_" : "", length, text);
    text += length;
  }
  return text_string(&words);
}

static const char *capitals(Arena *arena, const char *name) {
  char *copy = arena_string(arena, name, strlen(name));
  for (char *c = copy; *c; c++)
    if (*c >= 'a' && *c <= 'z') *c += 'A' - 'a';
  return copy;
}

const char *exported_name(Arena *arena, const char *text) {
  const char *name = words_of(arena, text);
  if (!*name) return "model";
  bool is_ours = strcmp(name, "sy") == 0 || strncmp(name, "sy_", 3) == 0;
  return is_ours || strchr(DIGITS, *name) ? arena_format(arena, "model_%s", name) : name;
}

static bool can_name_member(Arena *arena, const char *name) {
  size_t length = strlen(name);
  bool looks_like_macro = length > 2 && !strpbrk(name, LOWER);
  bool looks_like_type = length > 2 && strcmp(name + length - 2, "_t") == 0;
  return !strchr(DIGITS, *name) && !looks_like_macro && !looks_like_type &&
         !strstr(reserved_words, arena_format(arena, " %s ", name));
}

typedef struct {
  const char *role; // "input" or "output".
  ExportedArrays arrays;
  const char **members;
} Side;

// Members differ in more than their case, since macros are named after them.
static Side name_members(Arena *arena, const char *role, ExportedArrays arrays) {
  Side side = {role, arrays, NEW(arena, const char *, arrays.count)};
  Table taken = {0};
  for (int i = 0; i < arrays.count; i++) {
    const char *name = words_of(arena, arrays.at[i].name);
    if (!*name)
      name = arena_format(arena, "%s%d", role, i);
    else if (!can_name_member(arena, name))
      name = arena_format(arena, "%s_%s", role, name);
    while (!table_add(arena, &taken, capitals(arena, name), strlen(name)))
      name = arena_format(arena, "%s_%d", name, i);
    side.members[i] = name;
  }
  return side;
}

// A complex number is two of these. Types that C lacks are their bits.
static const char *element_type(Arena *arena, Dtype dtype) {
  switch (dtype_real(dtype)) {
  case DTYPE_TOKEN: return "void";
  case DTYPE_PRED: return "bool";
  case DTYPE_F32: return "float";
  case DTYPE_F64: return "double";
  default: break;
  }
  int bits = 8 * dtype_bytes(dtype);
  bool is_signed = dtype_kind(dtype) == KIND_SIGNED && dtype_bits(dtype) == bits;
  return arena_format(arena, "%sint%d_t", is_signed ? "" : "u", bits);
}

static void write_struct(Text *text, const char *model, const Side *side, const Side *inputs) {
  Arena *arena = text->arena;
  text_format(text, "typedef struct %s_%ss {\n", model, side->role);
  for (int i = 0; i < side->arrays.count; i++) {
    const ExportedArray *array = &side->arrays.at[i];
    text_format(text, "  %s%s *%s; // %s[%s]", side == inputs ? "const " : "",
                element_type(arena, array->shape.dtype), side->members[i],
                dtype_name(array->shape.dtype), ints_text(arena, array->shape.dims));
    if (side != inputs && array->alias != NO_ALIAS)
      text_format(text, "; may be at the address of the input %s", inputs->members[array->alias]);
    text_format(text, "\n");
  }
  if (!side->arrays.count) text_format(text, "  char none;\n");
  text_format(text, "} %s_%ss;\n\n", model, side->role);
}

static void write_counts(Text *text, const char *model, const Side *side) {
  Arena *arena = text->arena;
  for (int i = 0; i < side->arrays.count; i++) {
    Shape shape = side->arrays.at[i].shape;
    const char *macro = arena_format(arena, "%s_%s_%s_count", model, side->role, side->members[i]);
    text_format(text, "#define %s %" PRId64 "\n", capitals(arena, macro),
                shape_bytes(shape) / max64(1, dtype_bytes(dtype_real(shape.dtype))));
  }
}

static void write_addresses(Text *text, const char *type, const Side *side) {
  text_format(text, "  %s *const %s_data[] = {\n", type, side->role);
  for (int i = 0; i < side->arrays.count; i++)
    text_format(text, "      %ss->%s,\n", side->role, side->members[i]);
  if (!side->arrays.count) text_format(text, "      &%ss,\n", side->role); // C has no empty array.
  text_format(text, "  };\n");
}

static void write_functions(Text *text, const char *model, const Side *inputs,
                            const Side *outputs) {
  text_format(text,
              "// For a run on at most this many threads; 0 means one for each core.\n"
              "static inline size_t %1$s_workspace_bytes(int threads) {\n"
              "  return sy_model_workspace_bytes(&%1$s_program, threads);\n"
              "}\n\n"
              "// Returns NULL on success. sy_model_run in systolic_runtime.h has the details.\n"
              "static inline SY_MUST_USE sy_status %1$s_run(\n"
              "    const %1$s_inputs *inputs, const %1$s_outputs *outputs,\n"
              "    void *workspace, size_t workspace_bytes, int threads) {\n",
              model);
  write_addresses(text, "const void", inputs);
  write_addresses(text, "void", outputs);
  text_format(text,
              "  return sy_model_run(&%s_program, input_data, output_data,\n"
              "                      workspace, workspace_bytes, threads);\n"
              "}\n\n",
              model);
}

Bytes exported_header(Arena *arena, const Exported *exported) {
  const char *model = exported->name;
  Side inputs = name_members(arena, "input", exported->inputs);
  Side outputs = name_members(arena, "output", exported->outputs);
  Text text = {arena};
  text_format(&text, "// Compiled by Systolic for %s. Link its object file with %s.\n%s",
              isa_name(exported->processor.isa), exported_libraries(exported),
              exported->needs_openblas ? "// It loads libopenblas.so.0 as it runs.\n" : "");
  text_format(&text,
              "#ifndef SY_MODEL_%1$s_H\n#define SY_MODEL_%1$s_H\n\n"
              "#include <systolic_runtime.h>\n\n"
              "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
              "extern const sy_model %1$s_program;\n\n"
              "// Arrays are dense and row-major.\n",
              model);
  write_struct(&text, model, &inputs, &inputs);
  write_struct(&text, model, &outputs, &inputs);
  text_format(&text, "// The length of each array, in the type of its pointer.\n");
  write_counts(&text, model, &inputs);
  write_counts(&text, model, &outputs);
  text_format(&text,
              "\n// Enough for a run on this many threads, at least one, on any machine.\n"
              "#define %s_WORKSPACE_BYTES(threads) (%zuUL + %zuUL * (threads))\n\n",
              capitals(arena, model), exported->workspace_bytes, exported->thread_bytes);
  write_functions(&text, model, &inputs, &outputs);
  text_format(&text, "#ifdef __cplusplus\n}\n#endif\n#endif\n");
  return (Bytes){text.at, text.size};
}
