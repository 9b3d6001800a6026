// A task's inputs, on their way to the devices where it runs.
#include "tasks/queue.h"

static bool is_on(const sy_buffer *buffer, const sy_device *device) {
  return buffer->device->client == device->client && buffer->device->info.id == device->info.id;
}

static sy_device *device_for(const sy_task *task, Site site, int input) {
  return site[task->width == 1 ? 0 : input / task->executable->signature.parameter_count];
}

static bool will_be_at(const sy_task *task, const Dependency *dependency, Site site) {
  const sy_task *source = (const sy_task *)dependency->event;
  if (source->queue != task->queue || source->is_on_host) return false;
  int position = dependency->result / source->executable->signature.result_count;
  return source->site[position] == device_for(task, site, dependency->input);
}

typedef struct {
  int count;
  size_t bytes;
} Presence;

static void add_input(Presence *presence, const sy_task *task, int input) {
  const sy_signature *signature = &task->executable->signature;
  presence->count++;
  presence->bytes +=
      sy_shape_bytes(signature->parameters[input % signature->parameter_count].shape);
}

static Presence presence_at(const sy_task *task, Site site) {
  Presence presence = {0};
  for (int i = 0; i < task->input_count; i++)
    if (task->inputs[i].given && is_on(task->inputs[i].given, device_for(task, site, i)))
      add_input(&presence, task, i);
  for (const Dependency *it = task->dependencies; it < task->dependencies + task->dependency_count;
       it++)
    if (it->event && it->input >= 0 && will_be_at(task, it, site))
      add_input(&presence, task, it->input);
  return presence;
}

size_t inputs_bytes_at(const sy_task *task, Site site) { return presence_at(task, site).bytes; }

bool inputs_are_at(const sy_task *task, Site site) {
  return presence_at(task, site).count == task->input_count;
}

static void release_events(sy_task *task, bool takes_results) {
  for (Dependency *it = task->dependencies; it < task->dependencies + task->dependency_count;
       it++) {
    if (!it->event) continue;
    if (takes_results && it->input >= 0)
      task->inputs[it->input].given = sy_buffer_retain(((sy_task *)it->event)->results[it->result]);
    if (!takes_results && event_detach(it->event, &it->listener)) sy_task_release(task);
    sy_event_release(it->event);
    it->event = NULL;
  }
}

static void drop_copy(Input *input) {
  sy_buffer_release(input->copy);
  input->copy = NULL;
}

static sy_status stage(sy_task *task, const sy_signature *signature, Site site) {
  release_events(task, true);
  for (int i = 0; i < task->input_count; i++) {
    Input *input = &task->inputs[i];
    sy_device *device = device_for(task, site, i);
    if (input->copy && !is_on(input->copy, device)) drop_copy(input);
    if (input->copy || is_on(input->given, device)) continue;
    const sy_port *port = &signature->parameters[i % signature->parameter_count];
    TRY(status_prefix(sy_buffer_copy(input->given, port_device(port, device), &input->copy),
                      "copying input %d to device %d", i, device->info.id));
    task->copied_bytes += sy_shape_bytes(port->shape);
  }
  return NULL;
}

// Waits for a prefetch that has begun, and rules out any other.
static void close_inputs(sy_task *task) {
  if (task->are_inputs_closed) return;
  pthread_mutex_lock(&task->input_lock);
  task->are_inputs_closed = true;
  pthread_mutex_unlock(&task->input_lock);
}

sy_status inputs_stage(sy_task *task, const sy_executable *executable, Site site) {
  close_inputs(task);
  return stage(task, &executable->signature, site);
}

// If it fails, so will the task's own try, which reports why.
bool inputs_prefetch(sy_task *task, Site site) {
  pthread_mutex_lock(&task->input_lock);
  bool has_copied = false;
  if (!task->are_inputs_closed) {
    sy_status_free(stage(task, &task->executable->signature, site));
    task->prefetched_bytes = task->copied_bytes;
    has_copied = task->copied_bytes > 0;
  }
  pthread_mutex_unlock(&task->input_lock);
  return has_copied;
}

// A copy is the task's own, and the next attempt can make another.
void inputs_hand_over(sy_task *task, bool is_last_attempt) {
  for (int i = 0; i < task->input_count; i++) {
    Input *input = &task->inputs[i];
    sy_buffer **used = input->copy ? &input->copy : &input->given;
    task->arguments[i] = *used;
    task->donations[i] = input->copy || (input->is_donated && is_last_attempt);
    if (task->donations[i]) *used = NULL;
  }
}

void inputs_release(sy_task *task) {
  close_inputs(task);
  release_events(task, false);
  for (int i = 0; i < task->input_count; i++) {
    drop_copy(&task->inputs[i]);
    sy_buffer_release(task->inputs[i].given);
  }
}
