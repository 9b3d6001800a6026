// A hash table in an arena, from strings of bytes to pointers.
#pragma once

#include "base/arena.h"

typedef struct TableEntry TableEntry;

// A zeroed Table is empty.
typedef struct {
  TableEntry *entries;
  size_t count, capacity;
} Table;

// The value stored under the key, or NULL.
void *table_get(const Table *table, const void *key, size_t size);
// Where the key's value is kept; NULL is kept for a new key, which is copied. The slot is valid
// until the next call on this table.
void **table_slot(Arena *arena, Table *table, const void *key, size_t size);

// For a table that is used as a set: adds the key, and returns whether it was new.
bool table_add(Arena *arena, Table *table, const void *key, size_t size);

// The same three, for a table whose keys are the addresses of objects.
static inline void *table_get_by_address(const Table *table, const void *object) {
  return table_get(table, (const void *)&object, sizeof object);
}
static inline void **table_slot_by_address(Arena *arena, Table *table, const void *object) {
  return table_slot(arena, table, (const void *)&object, sizeof object);
}
static inline bool table_add_address(Arena *arena, Table *table, const void *object) {
  return table_add(arena, table, (const void *)&object, sizeof object);
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);
