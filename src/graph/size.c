#include "graph/size.h"

#include "base/table.h"

void check_op_count(Arena *arena, int64_t count) {
  if (count > MOST_EXPANDED_OPS)
    fail(arena, SY_RESOURCE_EXHAUSTED, "with its calls expanded, the program has more than %d ops",
         MOST_EXPANDED_OPS);
}

static int64_t count_ops(Arena *arena, Table *known, const Function *function) {
  const int64_t *found = table_get_by_address(known, function);
  if (found) return *found;
  int64_t count = function->nodes.count;
  EACH (node, function->nodes)
    EACH (region, (*node)->regions) count += count_ops(arena, known, *region);
  check_op_count(arena, count);
  *table_slot_by_address(arena, known, function) = arena_copy(arena, &count, sizeof count);
  return count;
}

void check_expanded_size(Arena *arena, const Function *function) {
  ArenaMark mark = arena_mark(arena);
  count_ops(arena, &(Table){0}, function);
  arena_rewind(arena, mark);
}
