// What a task must satisfy before its queue looks at it.
#include "tasks/queue.h"

#include "api/execute.h"
#include "api/message.h"
#include "runtime/features.h"

sy_status check_not_negative(const char *option, double value) {
  if (value >= 0) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "%s is %g; expected 0 or more", option, value);
}

sy_status check_tenant(int tenant) {
  if (tenant >= 0 && tenant < SY_MOST_TENANTS) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "the tenant is %d; expected 0 to %d", tenant,
                        SY_MOST_TENANTS - 1);
}

static sy_status check_list(const char *option, const void *items, int count) {
  if (count == 0 || (count > 0 && items)) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "%s has a count of %d%s", option, count,
                        count > 0 ? ", but is NULL" : "");
}

static sy_status check_ids(const sy_queue *queue, const char *option, const int *ids, int count) {
  TRY(check_list(option, ids, count));
  for (int i = 0; i < count; i++)
    TRY(status_prefix(check_index("device", ids[i], queue->client->device_count), "%s", option));
  return NULL;
}

static sy_status check_options(const sy_queue *queue, const sy_task_options *options) {
  if (options->priority < SY_PRIORITY_IDLE || options->priority > SY_PRIORITY_URGENT)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a priority", (int)options->priority);
  if ((unsigned)options->locality > SY_ON_ONE_CHIP)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a locality", (int)options->locality);
  if ((unsigned)options->recovery > SY_RECOVER_HOST)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a recovery", (int)options->recovery);
  TRY(check_tenant(options->tenant));
  TRY(check_not_negative("estimate_seconds", options->estimate_seconds));
  TRY(check_not_negative("timeout_seconds", options->timeout_seconds));
  TRY(check_not_negative("deadline_seconds", options->deadline_seconds));
  TRY(check_not_negative("retry_delay_seconds", options->retry_delay_seconds));
  TRY(check_not_negative("retries", options->retries));
  TRY(check_ids(queue, "preferred", options->preferred, options->preferred_count));
  TRY(check_ids(queue, "avoided", options->avoided, options->avoided_count));
  TRY(check_list("after", (const void *)options->after, options->after_count));
  for (int i = 0; i < options->after_count; i++)
    if (!options->after[i]) return sy_status_make(SY_INVALID_ARGUMENT, "after[%d] is NULL", i);
  return NULL;
}

bool shapes_match(sy_shape a, sy_shape b) {
  return shape_equal(shape_from_public(a), shape_from_public(b));
}

static sy_status check_source(const sy_port *port, int index, const sy_source *sources) {
  const sy_task *task = sources ? sources[index].task : NULL;
  if (!task)
    return sy_status_make(SY_INVALID_ARGUMENT, "input %d is NULL, and has no source", index);
  int result = sources[index].result;
  if (result < 0 || result >= task->result_count)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "the source of input %d has no result %d among its %d", index, result,
                          task->result_count);
  const sy_signature *signature = &task->executable->signature;
  sy_shape given = signature->results[result % signature->result_count].shape;
  if (shapes_match(given, port->shape)) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "input %d must be %s, but its source gives %s", index,
                        shape_phrase(port->shape).text, shape_phrase(given).text);
}

static sy_status check_inputs(const sy_executable *executable, sy_buffer *const *inputs, int count,
                              const sy_task_options *options) {
  TRY(check_input_count(executable, count));
  for (int i = 0; i < count; i++) {
    int parameter = i % executable->signature.parameter_count;
    TRY(inputs[i]
            ? check_input(executable, parameter, inputs[i], options->donate && options->donate[i])
            : check_source(&executable->signature.parameters[parameter], i, options->sources));
  }
  return NULL;
}

static bool ports_match(const sy_port *a, int a_count, const sy_port *b, int b_count) {
  for (int i = 0; i < a_count && a_count == b_count; i++)
    if (!shapes_match(a[i].shape, b[i].shape)) return false;
  return a_count == b_count;
}

sy_status check_fallback(const sy_executable *executable, const sy_executable *fallback) {
  const sy_signature *own = &executable->signature, *other = &fallback->signature;
  if (fallback->ownership.owners)
    return sy_status_make(SY_UNIMPLEMENTED, "the fallback spans several ranks");
  if (own->device_count == other->device_count &&
      ports_match(own->parameters, own->parameter_count, other->parameters,
                  other->parameter_count) &&
      ports_match(own->results, own->result_count, other->results, other->result_count))
    return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "the fallback's signature differs from that of %s",
                        own->name);
}

size_t memory_needed(const sy_executable *executable) {
  const sy_cost *cost = &executable->cost;
  return cost->parameter_bytes + cost->result_bytes + cost->temporary_bytes;
}

static sy_status check_memory(const sy_executable *executable, size_t limit) {
  if (!limit || memory_needed(executable) <= limit) return NULL;
  const sy_cost *cost = &executable->cost;
  return sy_status_make(SY_RESOURCE_EXHAUSTED,
                        "%s needs %zu bytes on each device (%zu of inputs, %zu of results and %zu "
                        "of temporaries), and the task's limit is %zu",
                        executable->signature.name, memory_needed(executable),
                        cost->parameter_bytes, cost->result_bytes, cost->temporary_bytes, limit);
}

sy_status check_request(const sy_queue *queue, const sy_executable *executable,
                        sy_buffer *const *inputs, int input_count, const sy_task_options *options) {
  const sy_signature *signature = &executable->signature;
  if (executable->client != queue->client)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "%s was compiled for another client than the queue's", signature->name);
  if (executable->ownership.owners)
    return sy_status_make(SY_UNIMPLEMENTED,
                          "%s spans several ranks, which must run it in step; use sy_execute",
                          signature->name);
  TRY(check_options(queue, options));
  TRY(check_inputs(executable, inputs, input_count, options));
  if (options->fallback) TRY(check_fallback(executable, options->fallback));
  if (options->features) TRY(device_check_features(signature->devices[0], options->features));
  TRY(check_memory(executable, options->memory_limit));
  return options->fallback ? check_memory(options->fallback, options->memory_limit) : NULL;
}
