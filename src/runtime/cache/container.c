#include "runtime/cache/container.h"

#include "base/table.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
  char magic[8];
  uint64_t version, checksum;
} Header;

typedef struct {
  uint64_t tag, size;
} SectionHeader;

static const Header blank = {{'S', 'Y', 'S', 'T', 'O', 'L', 'I', 'C'}, CONTAINER_VERSION};

size_t container_size(const Container *container) {
  size_t size = sizeof(Header);
  for (int tag = 0; tag < SECTION_COUNT; tag++)
    size += sizeof(SectionHeader) + container->sections[tag].size;
  return size;
}

void container_write(const Container *container, char *out_bytes) {
  char *body = out_bytes + sizeof(Header), *next = body;
  for (int tag = 0; tag < SECTION_COUNT; tag++) {
    Bytes section = container->sections[tag];
    next = mempcpy(next, &(SectionHeader){(uint64_t)tag, section.size}, sizeof(SectionHeader));
    if (section.size) next = mempcpy(next, section.at, section.size);
  }
  Header header = blank;
  header.checksum = hash_bytes(body, (size_t)(next - body), 0);
  memcpy(out_bytes, &header, sizeof header);
}

Bytes container_bytes(Arena *arena, const Container *container) {
  size_t size = container_size(container);
  char *bytes = NEW(arena, char, size);
  container_write(container, bytes);
  return (Bytes){bytes, size};
}

bool container_has_key(const Container *container, const Digest *key) {
  Bytes saved = container->sections[SECTION_KEY];
  return saved.size == sizeof *key && memcmp(saved.at, key, sizeof *key) == 0;
}

bool is_container(Bytes bytes) {
  return bytes.size >= sizeof blank.magic && memcmp(bytes.at, blank.magic, sizeof blank.magic) == 0;
}

// Takes `size` bytes from the front of `*rest`, or returns NULL if it has fewer.
static const char *take(Bytes *rest, size_t size) {
  if (size > rest->size) return NULL;
  *rest = (Bytes){rest->at + size, rest->size - size};
  return rest->at - size;
}

static sy_status damaged(const char *cause) {
  return sy_status_make(SY_DATA_LOSS, "the saved executable is damaged: %s", cause);
}

sy_status container_read(Bytes bytes, Container *out_container) {
  if (!is_container(bytes))
    return sy_status_make(SY_INVALID_ARGUMENT, "this is not an executable saved by Systolic");
  Header header;
  const char *at = take(&bytes, sizeof header);
  if (!at) return damaged("it ends early");
  memcpy(&header, at, sizeof header);
  if (header.version != CONTAINER_VERSION)
    return sy_status_make(SY_UNIMPLEMENTED,
                          "the saved executable has version %" PRIu64 "; this release reads %d",
                          header.version, CONTAINER_VERSION);
  if (header.checksum != hash_bytes(bytes.at, bytes.size, 0))
    return damaged("its checksum does not match");

  *out_container = (Container){0};
  while (bytes.size) {
    SectionHeader section;
    at = take(&bytes, sizeof section);
    if (!at) return damaged("it ends early");
    memcpy(&section, at, sizeof section);
    at = take(&bytes, section.size);
    if (!at) return damaged("it ends early");
    if (section.tag < SECTION_COUNT)
      out_container->sections[section.tag] = (Bytes){at, section.size};
  }
  return NULL;
}
