#include "runtime/cache/origin.h"

#include <string.h>

static const char *section_text(Arena *arena, const Container *container, SectionTag tag) {
  Bytes section = container->sections[tag];
  return section.size ? arena_string(arena, section.at, section.size) : NULL;
}

static const char *name_or_default(const char *name) { return name ? name : "<program>"; }

Origin origin_in_container(Arena *arena, const Container *container, const char *name,
                           const char *entry) {
  Bytes program = container->sections[SECTION_PROGRAM];
  const char *first_name = section_text(arena, container, SECTION_NAME);
  return (Origin){{program.size ? program.at : "", program.size},
                  {first_name ? first_name : name_or_default(name),
                   entry ? entry : section_text(arena, container, SECTION_ENTRY)}};
}

Origin origin_of_bytes(Arena *arena, Bytes bytes, const char *name, const char *entry,
                       Container *out_container) {
  *out_container = (Container){{[SECTION_PROGRAM] = bytes}};
  sy_status status = is_container(bytes) ? container_read(bytes, out_container) : NULL;
  if (status) arena_raise(arena, status_prefix(status, "%s", name_or_default(name)));
  return origin_in_container(arena, out_container, name, entry);
}

Origin origin_keep(Arena *arena, const Origin *origin) {
  if (!origin->bytes.at) return (Origin){0};
  return (Origin){{arena_copy(arena, origin->bytes.at, origin->bytes.size), origin->bytes.size},
                  {arena_text(arena, origin->read.file), arena_text(arena, origin->read.entry)}};
}

static Bytes text_section(const char *text) { return (Bytes){text, text ? strlen(text) : 0}; }

Container origin_container(const Origin *origin) {
  return (Container){{[SECTION_PROGRAM] = origin->bytes,
                      [SECTION_NAME] = text_section(origin->read.file),
                      [SECTION_ENTRY] = text_section(origin->read.entry)}};
}
