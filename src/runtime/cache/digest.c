#include "runtime/cache/digest.h"

#include "base/members.h"
#include "base/table.h"
#include "graph/sharding.h"

#include <link.h>
#include <llvm-c/blake3.h>
#include <pthread.h>
#include <string.h>

struct Digester {
  llvm_blake3_hasher hasher;
};

Digester *digest_begin(Arena *arena) {
  Digester *d = NEW(arena, Digester, 1);
  llvm_blake3_hasher_init(&d->hasher);
  return d;
}

void digest_int(Digester *d, int64_t value) {
  llvm_blake3_hasher_update(&d->hasher, &value, sizeof value);
}

void digest_bytes(Digester *d, const void *bytes, size_t size) {
  digest_int(d, (int64_t)size);
  llvm_blake3_hasher_update(&d->hasher, bytes, size);
}

void digest_string(Digester *d, const char *text) {
  digest_bytes(d, text, text ? strlen(text) + 1 : 0);
}

Digest digest_end(const Digester *d) {
  Digest digest;
  llvm_blake3_hasher_finalize(&d->hasher, digest.bytes, sizeof digest.bytes);
  return digest;
}

static void digest_ints(Digester *d, Ints ints) {
  digest_bytes(d, ints.at, (size_t)ints.count * sizeof *ints.at);
}

static void digest_ids(Digester *d, Nodes nodes) {
  digest_int(d, nodes.count);
  EACH (node, nodes) digest_int(d, (*node)->id);
}

static void digest_attr(Digester *d, const Attr *attr) {
  digest_int(d, attr->key);
  switch (attr_form(attr->key)) {
  case FORM_INT: digest_int(d, attr->integer); break;
  case FORM_INTS: digest_ints(d, attr->ints); break;
  case FORM_REAL: digest_bytes(d, &attr->real, sizeof attr->real); break;
  case FORM_BYTES: digest_bytes(d, attr->bytes.at, attr->bytes.size); break;
  }
}

// A function is spelt out once; `numbers` stands for it from then on.
static void digest_function(Digester *d, Arena *arena, Table *numbers, const Function *function) {
  int64_t **number = (int64_t **)table_slot_by_address(arena, numbers, function);
  digest_int(d, *number ? **number : -1);
  if (*number) return;
  *number = arena_copy(arena, &(int64_t){(int64_t)numbers->count}, sizeof(int64_t));
  digest_string(d, function->name);
  digest_int(d, function->nodes.count);
  EACH (each, function->nodes) {
    const Node *node = *each;
    ASSERT_ALL_MEMBERS(Node, node->op, node->id, node->shape, node->operands, node->results,
                       node->attrs, node->regions, node->source);
    int32_t head[] = {node->op,
                      node->shape.dtype,
                      node->attrs.count,
                      node->results.count,
                      node->regions.count,
                      node->source.line,
                      node->source.column};
    digest_bytes(d, head, sizeof head);
    digest_ints(d, node->shape.dims);
    digest_ids(d, node->operands);
    digest_string(d, node->source.file);
    EACH (attr, node->attrs) digest_attr(d, attr);
    EACH (region, node->regions) digest_function(d, arena, numbers, *region);
  }
  digest_ids(d, function->parameters);
  digest_ids(d, function->results);
}

static void digest_ports(Digester *d, Arena *arena, const Port *ports, int count) {
  ASSERT_ALL_MEMBERS(Port, ports->name, ports->memory_kind, ports->alias, ports->sharding,
                     ports->layout);
  for (int i = 0; i < count; i++) {
    digest_string(d, ports[i].name);
    digest_string(d, ports[i].memory_kind);
    digest_int(d, ports[i].alias);
    digest_ints(d, ports[i].sharding ? sharding_encode(arena, ports[i].sharding) : NO_INTS);
    digest_ints(d, ports[i].layout);
  }
}

void digest_module(Digester *d, const Module *module) {
  ASSERT_ALL_MEMBERS(Module, module->arena, module->name, module->entry, module->parameters,
                     module->results, module->replica_count, module->partition_count);
  digest_string(d, module->name);
  digest_ints(d, INTS(module->replica_count, module->partition_count));
  digest_function(d, module->arena, &(Table){0}, module->entry);
  digest_ports(d, module->arena, module->parameters, module->entry->parameters.count);
  digest_ports(d, module->arena, module->results, module->entry->results.count);
}

Digest digest_of_slice(Arena *arena, const Slice *slice) {
  Digester *d = digest_begin(arena);
  size_t figures = offsetof(Chip, generation); // Only names come before.
  digest_string(d, slice->chip.name);
  digest_bytes(d, (const char *)&slice->chip + figures, sizeof(Chip) - figures);
  digest_ints(d, INTS(slice->slice_count, slice->chip_count, slice->is_grid));
  digest_bytes(d, slice->dims, sizeof slice->dims);
  digest_bytes(d, slice->wraps, sizeof slice->wraps);
  digest_bytes(d, slice->links.at, (size_t)slice->links.count * sizeof(Link));
  return digest_end(d);
}

static Bytes own_build_id;

static Bytes find_build_note(const char *notes, const ElfW(Phdr) * segment) {
  int64_t alignment = max64((int64_t)segment->p_align, 4);
  for (int64_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
    const ElfW(Nhdr) *note = (const void *)(notes + at);
    int64_t content = round_up(at + (int64_t)sizeof *note + note->n_namesz, alignment);
    if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
        memcmp(note + 1, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
      return (Bytes){notes + content, note->n_descsz};
    at = round_up(content + note->n_descsz, alignment);
  }
  return (Bytes){0};
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size, (void)context;
  bool is_ours = false;
  Bytes id = {0};
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    is_ours |= segment->p_type == PT_LOAD && (uintptr_t)&own_build_id - start < segment->p_memsz;
    if (segment->p_type == PT_NOTE && !id.size)
      id = find_build_note((const char *)start, segment); // NOLINT(performance-no-int-to-ptr)
  }
  if (is_ours) own_build_id = id;
  return is_ours;
}

static void find_build_id(void) { dl_iterate_phdr(visit_object, NULL); }

Bytes build_id(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_build_id);
  return own_build_id;
}
