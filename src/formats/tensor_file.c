#include "formats/tensor_file.h"

#include "base/file.h"
#include "formats/npy.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

// What other libraries allocate is kept here, to be freed however reading ends.
typedef struct {
  TensorFile *file;
  Arena *arena;
  json_t *json;
  zip_t *archive;
  zip_file_t *member;
  const char *member_name; // For errors.
} Reader;

// Files take any nonzero byte for true, but a pred must be 0 or 1.
static void add_tensor(Reader *reader, Tensor tensor) {
  if (tensor.shape.dtype == DTYPE_PRED) {
    size_t size = (size_t)shape_bytes(tensor.shape);
    uint8_t *preds = arena_copy(reader->arena, tensor.data, size);
    for (size_t i = 0; i < size; i++) preds[i] = preds[i] != 0;
    tensor.data = preds;
  }
  PUSH(reader->arena, &reader->file->tensors, tensor);
}

// .npz: a zip archive of .npy files

enum { MOST_DEFLATE_RATIO = 1032 };

static Bytes read_member(Reader *reader, const zip_stat_t *entry) {
  if (entry->size / MOST_DEFLATE_RATIO > reader->file->mapping.size)
    fail(reader->arena, SY_DATA_LOSS, "it claims more bytes than the archive can hold");
  reader->member = zip_fopen_index(reader->archive, entry->index, 0);
  if (!reader->member) fail(reader->arena, SY_DATA_LOSS, "%s", zip_strerror(reader->archive));
  char *bytes = NEW(reader->arena, char, entry->size), extra;
  // Reading on from the member's end makes libzip compare its checksum.
  bool is_whole = zip_fread(reader->member, bytes, entry->size) == (zip_int64_t)entry->size &&
                  zip_fread(reader->member, &extra, 1) == 0;
  zip_fclose(reader->member);
  reader->member = NULL;
  if (!is_whole) fail(reader->arena, SY_DATA_LOSS, "it is damaged");
  return (Bytes){bytes, entry->size};
}

static void read_npz(Reader *reader, Bytes bytes) {
  zip_source_t *source = zip_source_buffer_create(bytes.at, bytes.size, 0, NULL);
  if (!source) arena_raise(reader->arena, status_out_of_memory());
  reader->archive = zip_open_from_source(source, ZIP_RDONLY, NULL);
  if (!reader->archive) {
    zip_source_free(source);
    fail(reader->arena, SY_DATA_LOSS, "the zip archive is damaged or cut short");
  }
  for (zip_int64_t i = 0; i < zip_get_num_entries(reader->archive, 0); i++) {
    zip_stat_t entry;
    if (zip_stat_index(reader->archive, (zip_uint64_t)i, 0, &entry))
      fail(reader->arena, SY_DATA_LOSS, "%s", zip_strerror(reader->archive));
    const char *suffix = strrchr(entry.name, '.');
    if (!suffix || strcmp(suffix, ".npy") != 0)
      fail(reader->arena, SY_INVALID_ARGUMENT, "%s in the archive is not a .npy file", entry.name);
    reader->member_name = entry.name;
    Tensor tensor = npy_read(reader->arena, read_member(reader, &entry));
    tensor.name = arena_string(reader->arena, entry.name, (size_t)(suffix - entry.name));
    add_tensor(reader, tensor);
    reader->member_name = NULL;
  }
}

// safetensors: the length of a JSON header, the header, and the elements

static const char *const safetensors_types[DTYPE_COUNT] = {
    [DTYPE_PRED] = "BOOL",
    [DTYPE_S8] = "I8",
    [DTYPE_S16] = "I16",
    [DTYPE_S32] = "I32",
    [DTYPE_S64] = "I64",
    [DTYPE_U8] = "U8",
    [DTYPE_U16] = "U16",
    [DTYPE_U32] = "U32",
    [DTYPE_U64] = "U64",
    [DTYPE_F8E4M3FN] = "F8_E4M3",
    [DTYPE_F8E5M2] = "F8_E5M2",
    [DTYPE_F8E8M0FNU] = "F8_E8M0",
    [DTYPE_BF16] = "BF16",
    [DTYPE_F16] = "F16",
    [DTYPE_F32] = "F32",
    [DTYPE_F64] = "F64",
    [DTYPE_C64] = "C64",
    [DTYPE_F8E4M3FNUZ] = "F8_E4M3FNUZ",
    [DTYPE_F8E5M2FNUZ] = "F8_E5M2FNUZ",
};

static Tensor read_safetensor(Arena *arena, const char *name, json_t *entry, Bytes data) {
  const char *type;
  json_t *dims;
  json_int_t begin, end;
  if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &dims, "data_offsets",
                  &begin, &end) ||
      !json_is_array(dims))
    fail(arena, SY_INVALID_ARGUMENT, "'%s' needs a dtype, a shape and data_offsets", name);

  Shape shape = {DTYPE_NONE};
  for (Dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
    if (safetensors_types[dtype] && !strcmp(type, safetensors_types[dtype])) shape.dtype = dtype;
  if (!shape.dtype)
    fail(arena, SY_UNIMPLEMENTED, "'%s' has the unsupported element type %s", name, type);
  for (size_t i = 0; i < json_array_size(dims); i++) {
    json_t *dim = json_array_get(dims, i);
    if (!json_is_integer(dim)) fail(arena, SY_INVALID_ARGUMENT, "'%s' has a bad shape", name);
    PUSH(arena, &shape.dims, json_integer_value(dim));
  }
  if (begin < 0 || end < begin || (size_t)end > data.size)
    fail(arena, SY_DATA_LOSS, "'%s' lies outside the file, which may be cut short", name);
  shape_check(arena, (Source){0}, shape);
  if (end - begin != shape_bytes(shape))
    fail(arena, SY_DATA_LOSS, "'%s' has %lld bytes, which is not the size of %s", name, end - begin,
         shape_text(arena, shape));
  return (Tensor){arena_string(arena, name, strlen(name)), shape, data.at + begin};
}

// An empty tensor shares its place with the one after it.
static int compare_places(const void *left, const void *right) {
  const Tensor *a = left, *b = right;
  if (a->data != b->data) return (const char *)a->data < (const char *)b->data ? -1 : 1;
  return (shape_bytes(a->shape) > 0) - (shape_bytes(b->shape) > 0);
}

static void read_safetensors(Reader *reader, Bytes bytes) {
  uint64_t length;
  memcpy(&length, bytes.at, sizeof length);
  if (length > bytes.size - sizeof length)
    fail(reader->arena, SY_DATA_LOSS, "the file is cut short within its header");
  json_error_t error;
  reader->json = json_loadb(bytes.at + sizeof length, length, JSON_REJECT_DUPLICATES, &error);
  if (!reader->json) fail(reader->arena, SY_INVALID_ARGUMENT, "bad header: %s", error.text);

  Bytes data = {bytes.at + sizeof length + length, bytes.size - sizeof length - length};
  LIST(Tensor) tensors = {0};
  const char *name;
  json_t *entry;
  json_object_foreach(reader->json, name, entry) {
    if (strcmp(name, "__metadata__") != 0)
      PUSH(reader->arena, &tensors, read_safetensor(reader->arena, name, entry, data));
  }
  if (tensors.count) qsort(tensors.at, (size_t)tensors.count, sizeof(Tensor), compare_places);
  EACH (tensor, tensors) add_tensor(reader, *tensor);
}

// Any of them

static void read_tensors(void *context) {
  Reader *reader = context;
  Bytes bytes = reader->file->mapping;
  if (npy_matches(bytes))
    add_tensor(reader, npy_read(reader->arena, bytes));
  else if (bytes.size > sizeof(uint64_t) && !memcmp(bytes.at + 5, "\0\0\0{", 4))
    read_safetensors(reader, bytes);
  else if (bytes.size >= 2 && !memcmp(bytes.at, "PK", 2))
    read_npz(reader, bytes);
  else
    fail(reader->arena, SY_INVALID_ARGUMENT, "not a .npy, .npz or .safetensors file");
}

static sy_status system_error(void) {
  if (errno == ENOMEM) return status_out_of_memory();
  sy_code code = errno == ENOENT ? SY_NOT_FOUND : SY_FAILED_PRECONDITION;
  return sy_status_make(code, "%s", strerror(errno));
}

static sy_status map_descriptor(int descriptor, Bytes *out_mapping) {
  struct stat about;
  if (fstat(descriptor, &about)) return system_error();
  if (!S_ISREG(about.st_mode)) return sy_status_make(SY_INVALID_ARGUMENT, "not a regular file");
  if (!about.st_size) return sy_status_make(SY_INVALID_ARGUMENT, "the file is empty");
  void *at = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (at == MAP_FAILED) return system_error();
  *out_mapping = (Bytes){at, (size_t)about.st_size};
  return NULL;
}

static sy_status read_file(const char *path, TensorFile *file) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return system_error();
  sy_status status = map_descriptor(descriptor, &file->mapping);
  close(descriptor);
  TRY(status);

  Reader reader = {file, &file->arena};
  status = arena_guard(reader.arena, read_tensors, &reader);
  if (reader.member_name) status = status_prefix(status, "%s", reader.member_name);
  if (reader.member) zip_fclose(reader.member);
  if (reader.archive) zip_discard(reader.archive);
  json_decref(reader.json);
  return status;
}

sy_status tensor_file_open(const char *path, TensorFile *out_file) {
  *out_file = (TensorFile){0};
  sy_status status = read_file(path, out_file);
  if (status) tensor_file_close(out_file);
  return status_prefix(status, "%s", path);
}

void tensor_file_close(TensorFile *file) {
  if (file->mapping.at) munmap((void *)file->mapping.at, file->mapping.size);
  arena_release(&file->arena);
  *file = (TensorFile){0};
}

bool tensor_accepts(const Tensor *tensor, Dtype dtype) {
  if (!tensor->is_untyped) return dtype == tensor->shape.dtype;
  return !npy_knows(dtype) && dtype_bytes(dtype) == dtype_bytes(tensor->shape.dtype);
}

// Writing

typedef struct {
  Arena arena;
  const char *path;
  Shape shape;
  const void *data;
} Writer;

static void write_npy(void *context) {
  Writer *writer = context;
  const Bytes pieces[] = {npy_header(&writer->arena, writer->shape),
                          {writer->data, (size_t)shape_bytes(writer->shape)}};
  file_write(&writer->arena, writer->path, pieces, COUNT_OF(pieces), (FileOptions){0});
}

sy_status tensor_write_npy(const char *path, Shape shape, const void *data) {
  if (!dtype_bits(shape.dtype))
    return sy_status_make(SY_INVALID_ARGUMENT, "%s: a token has no elements to write", path);
  Writer writer = {.path = path, .shape = shape, .data = data};
  sy_status status = arena_guard(&writer.arena, write_npy, &writer);
  arena_release(&writer.arena);
  return status;
}
