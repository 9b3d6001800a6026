#include "runtime/native/kernel_cache.h"

#include "base/fork.h"
#include "codegen/codegen.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IDLE = 2048 }; // Kernels that no program uses, kept for their code or their heat.

static struct {
  pthread_mutex_t lock;
  void *tree;
  CachedKernel *oldest_idle, *newest_idle;
  int idle_count;
} cache = {PTHREAD_MUTEX_INITIALIZER};

__attribute__((constructor)) static void watch_for_fork(void) {
  static ForkGuard guard;
  fork_guard_add(&guard, &cache.lock);
}

static int compare(const void *left, const void *right) {
  const CachedKernel *a = left, *b = right;
  if (a->isa != b->isa) return a->isa < b->isa ? -1 : 1;
  if (a->kernel.count != b->kernel.count) return a->kernel.count - b->kernel.count;
  return memcmp(a->kernel.code, b->kernel.code, (size_t)a->kernel.count * sizeof(KInstruction));
}

static void destroy(CachedKernel *cached) {
  code_unload(cached->code);
  arena_release(&cached->arena);
  free(cached);
}

static void leave_idle(CachedKernel *cached) {
  *(cached->older ? &cached->older->newer : &cache.oldest_idle) = cached->newer;
  *(cached->newer ? &cached->newer->older : &cache.newest_idle) = cached->older;
  cache.idle_count--;
}

static void decode(void *context) {
  CachedKernel *cached = context;
  Kernel *kernel = &cached->kernel;
  kernel->code =
      arena_copy(&cached->arena, kernel->code, (size_t)kernel->count * sizeof(KInstruction));
  cached->interpreter = interpreter_new(&cached->arena, kernel);
}

static sy_status insert(const CachedKernel *key, CachedKernel **out_cached) {
  CachedKernel *cached = calloc(1, sizeof *cached);
  if (!cached) return status_out_of_memory();
  cached->kernel = key->kernel;
  cached->isa = key->isa;
  cached->references = 1;
  cached->compile_nanoseconds = codegen_nanoseconds(&key->kernel, key->isa);
  sy_status status = arena_guard(&cached->arena, decode, cached);
  if (!status && !tsearch(cached, &cache.tree, compare)) status = status_out_of_memory();
  if (status)
    destroy(cached);
  else
    *out_cached = cached;
  return status;
}

sy_status kernel_cache_acquire(const Kernel *kernel, Isa isa, CachedKernel **out_cached) {
  CachedKernel key = {.kernel = *kernel, .isa = isa};
  sy_status status = NULL;
  pthread_mutex_lock(&cache.lock);
  CachedKernel **found = (CachedKernel **)tfind(&key, &cache.tree, compare);
  if (found) {
    *out_cached = *found;
    if (!(*found)->references++) leave_idle(*found);
  } else {
    status = insert(&key, out_cached);
  }
  pthread_mutex_unlock(&cache.lock);
  return status;
}

void kernel_cache_release(CachedKernel *cached) {
  pthread_mutex_lock(&cache.lock);
  if (!--cached->references) {
    cached->older = cache.newest_idle;
    cached->newer = NULL;
    *(cached->older ? &cached->older->newer : &cache.oldest_idle) = cached;
    cache.newest_idle = cached;
    cache.idle_count++;
  }
  if (cache.idle_count > MOST_IDLE) {
    CachedKernel *evicted = cache.oldest_idle;
    leave_idle(evicted);
    tdelete(evicted, &cache.tree, compare);
    destroy(evicted);
  }
  pthread_mutex_unlock(&cache.lock);
}

static sy_status publish(CachedKernel *cached, Bytes code) {
  TRY(code_load(code, &cached->code));
  cached->code_bytes = code.size;
  atomic_store(&cached->entry, cached->code.entry);
  return NULL;
}

sy_status kernel_cache_compile(CachedKernel *cached) {
  if (atomic_exchange(&cached->claimed, true)) return NULL;
  Bytes code;
  TRY(codegen_compile(&cached->kernel, cached->isa, &code));
  sy_status status = publish(cached, code);
  free((void *)code.at);
  return status;
}

sy_status kernel_cache_install(CachedKernel *cached, Bytes code) {
  return atomic_exchange(&cached->claimed, true) ? NULL : publish(cached, code);
}

Bytes kernel_cache_code(const CachedKernel *cached) {
  KernelFunction *entry = atomic_load(&cached->entry);
  return (Bytes){(const char *)entry, entry ? cached->code_bytes : 0};
}
