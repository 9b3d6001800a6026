// Compiling a plugin's executable again, for this machine's CPU.
#include "tasks/queue.h"

#include "runtime/cache/executable_cache.h"

#include <stdio.h>

static bool are_same_call(const sy_call *a, const sy_call *b) {
  if (a->kind != b->kind || a->channel != b->channel || strcmp(a->target, b->target) != 0 ||
      strcmp(a->place, b->place) != 0 || a->config_size != b->config_size ||
      memcmp(a->config, b->config, a->config_size) != 0 || a->operand_count != b->operand_count ||
      a->result_count != b->result_count)
    return false;
  for (int i = 0; i < a->operand_count + a->result_count; i++)
    if (!shapes_match(a->shapes[i], b->shapes[i])) return false;
  return true;
}

// The original keeps the handlers' state, and the task keeps the original.
static sy_status borrow_handler(void *context, const sy_call *call, sy_handler *out_handler) {
  const sy_executable *original = context;
  EACH (bound, original->calls)
    if (!out_handler->run && are_same_call(&bound->call, call))
      *out_handler = (sy_handler){bound->handler.run, bound->handler.state};
  return NULL;
}

// Its cache makes every fall-back after the first one cheap.
static sy_status open_host(sy_queue *queue) {
  if (queue->host) return NULL;
  char name[32];
  snprintf(name, sizeof name, "host-%d", queue->device_count);
  sy_client *host, *none = NULL;
  TRY(sy_client_create(name, &host));
  if (!atomic_compare_exchange_strong(&queue->host, &none, host)) sy_client_release(host);
  return NULL;
}

static sy_status compile_for_host(sy_task *task) {
  sy_queue *queue = task->queue;
  TRY(open_host(queue));
  sy_client *host = queue->host;
  executable_cache_copy_disk(host->cache, queue->client->cache);
  int devices[task->width];
  for (int i = 0; i < task->width; i++) devices[i] = i;
  sy_program *program;
  TRY(sy_executable_program(task->executable, &program));
  sy_compile_options options = task->executable->asked;
  options.devices = devices;
  options.device_count = task->width;
  options.bind = borrow_handler;
  options.bind_context = task->executable;
  sy_status status = sy_compile(host, program, &options, &task->fallback);
  sy_program_release(program);
  return status ? status : check_fallback(task->executable, task->fallback);
}

sy_status fallback_prepare(sy_task *task) {
  if (task->fallback || task->queue->is_native) return NULL;
  return status_prefix(compile_for_host(task), "cannot fall back to the host");
}
