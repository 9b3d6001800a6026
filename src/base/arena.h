// Memory that is freed in one call, and the error boundary of the code that uses it.
//
// The compiler keeps everything in an arena, so it can abandon work at any point without a leak.
// A function that takes an Arena (or something that holds one) runs inside arena_guard. It never
// sees a failed allocation, and it reports bad input with `fail`; both unwind to the guard, which
// returns an ordinary status. Such code must hold no lock or other resource across a call that can
// fail. An arena belongs to one thread at a time.
#pragma once

#include "base/status.h"

typedef struct ArenaBlock ArenaBlock;
typedef struct ArenaGuard ArenaGuard;

// A zeroed Arena is empty and ready.
typedef struct Arena {
  ArenaBlock *blocks;
  char *next, *end;
  ArenaGuard *guard;
} Arena;

// Frees everything in the arena, which may then be used again.
void arena_release(Arena *arena);

// Calls `body(context)` and returns what it failed with, if anything. Guards nest.
MUST_USE sy_status arena_guard(Arena *arena, void (*body)(void *context), void *context);
// Unwinds to the innermost guard, which takes over `status`.
_Noreturn void arena_raise(Arena *arena, sy_status status);
static inline void arena_require(Arena *arena, sy_status status) {
  if (status) arena_raise(arena, status);
}
_Noreturn void fail(Arena *arena, sy_code code, const char *format, ...) PRINTF_LIKE(3);

// Zeroed, aligned to 16 bytes, and never NULL, even for no bytes.
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *data, size_t size) __attribute__((returns_nonnull));
// A terminated copy of `length` characters.
char *arena_string(Arena *arena, const char *characters, size_t length);
// A copy, or NULL for NULL.
char *arena_text(Arena *arena, const char *text);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *arena_format_list(Arena *arena, const char *format, va_list arguments);

#define NEW(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))

// A position to return to: arena_rewind frees all that was allocated after arena_mark.
typedef struct {
  ArenaBlock *blocks;
  char *next, *end;
} ArenaMark;

ArenaMark arena_mark(const Arena *arena);
void arena_rewind(Arena *arena, ArenaMark mark);
