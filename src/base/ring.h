// Circular lists whose links lie inside their items. One more link stands for the list itself.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Ring {
  struct Ring *previous, *next;
} Ring;

// The `Type` whose `field` is at `link`.
#define RING_ITEM(Type, field, link) ((Type *)((char *)(link) - offsetof(Type, field)))

// Loops with `item` pointing at each item, from the first. The body must leave it in the ring.
#define RING_EACH(Type, item, ring, field)                                                         \
  for (Type *item = RING_ITEM(Type, field, (ring)->next);                                          \
       (char *)item + offsetof(Type, field) != (const char *)(ring);                               \
       item = RING_ITEM(Type, field, item->field.next))

static inline void ring_init(Ring *ring) { *ring = (Ring){ring, ring}; }

static inline bool ring_is_empty(const Ring *ring) { return ring->next == ring; }

// Makes `link` the first.
static inline void ring_push(Ring *ring, Ring *link) {
  *link = (Ring){ring, ring->next};
  ring->next->previous = link;
  ring->next = link;
}

// Makes `link` the last.
static inline void ring_append(Ring *ring, Ring *link) { ring_push(ring->previous, link); }

static inline void ring_remove(Ring *link) {
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an item leaves its rings before it is freed.
  link->previous->next = link->next;
  link->next->previous = link->previous;
}
