#include "base/arena.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, BLOCK_BYTES = 60 << 10 };

struct ArenaBlock {
  ArenaBlock *previous;
  _Alignas(ALIGNMENT) char bytes[];
};

struct ArenaGuard {
  jmp_buf target;
  sy_status volatile status;
};

ArenaMark arena_mark(const Arena *arena) {
  return (ArenaMark){arena->blocks, arena->next, arena->end};
}

void arena_rewind(Arena *arena, ArenaMark mark) {
  while (arena->blocks != mark.blocks) {
    ArenaBlock *block = arena->blocks;
    arena->blocks = block->previous;
    free(block);
  }
  arena->next = mark.next;
  arena->end = mark.end;
  if (mark.next) ASAN_POISON_MEMORY_REGION(mark.next, (size_t)(mark.end - mark.next));
}

void arena_release(Arena *arena) { arena_rewind(arena, (ArenaMark){0}); }

sy_status arena_guard(Arena *arena, void (*body)(void *context), void *context) {
  ArenaGuard guard = {.status = NULL};
  ArenaGuard *outer = arena->guard;
  arena->guard = &guard;
  if (!_setjmp(guard.target)) body(context);
  arena->guard = outer;
  return guard.status;
}

void arena_raise(Arena *arena, sy_status status) {
  assert(arena->guard && status);
  arena->guard->status = status;
  _longjmp(arena->guard->target, 1);
}

void fail(Arena *arena, sy_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sy_status status = status_from_list(code, format, arguments);
  va_end(arguments);
  arena_raise(arena, status);
}

static char *add_block(Arena *arena, size_t size) {
  ArenaBlock *block = malloc(sizeof *block + size);
  if (!block) arena_raise(arena, status_out_of_memory());
  block->previous = arena->blocks;
  arena->blocks = block;
  return block->bytes;
}

static void *take(Arena *arena, size_t size) {
  if (size > PTRDIFF_MAX / 2) arena_raise(arena, status_out_of_memory());
  if (size > BLOCK_BYTES / 4) return add_block(arena, size);
  size_t padded = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
  if (!arena->next || (size_t)(arena->end - arena->next) < padded) {
    arena->next = add_block(arena, BLOCK_BYTES);
    arena->end = arena->next + BLOCK_BYTES;
    ASAN_POISON_MEMORY_REGION(arena->next, BLOCK_BYTES);
  }
  char *memory = arena->next;
  arena->next += padded;
  ASAN_UNPOISON_MEMORY_REGION(memory, size);
  return memory;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes)) arena_raise(arena, status_out_of_memory());
  return memset(take(arena, bytes), 0, bytes);
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
  void *copy = take(arena, size);
  return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *characters, size_t length) {
  char *string = NEW(arena, char, length + 1);
  return length ? memcpy(string, characters, length) : string;
}

char *arena_format_list(Arena *arena, const char *format, va_list arguments) {
  va_list measured;
  va_copy(measured, arguments);
  size_t size = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
  va_end(measured);
  char *string = take(arena, size);
  vsnprintf(string, size, format, arguments);
  return string;
}

char *arena_text(Arena *arena, const char *text) {
  return text ? arena_string(arena, text, strlen(text)) : NULL;
}

char *arena_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *string = arena_format_list(arena, format, arguments);
  va_end(arguments);
  return string;
}
