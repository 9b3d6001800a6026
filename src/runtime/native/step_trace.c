#include "runtime/native/step_trace.h"

#include <limits.h>
#include <stdio.h>

static void trace_step(const StepObserver *observer, const Plan *plan, int device, const Step *step,
                       int64_t start) {
  int64_t end = clock_nanoseconds();
  const StepTracer *tracer = (const StepTracer *)observer;
  const sy_executable *executable = tracer->executable;
  StepNotes notes = program_info(executable->program)->notes;
  int number = (int)(step - plan->steps);
  const StepNote *note = &notes.steps[number];
  if (!note->name) return;
  char place[PATH_MAX];
  place[0] = '\0';
  if (note->file)
    snprintf(place, sizeof place, "%s:%d:%d", notes.strings.at + note->file, note->line,
             note->column);
  TraceEvent event = {.kind = TRACE_STEP,
                      .name = notes.strings.at + note->name,
                      .device = device < 0 ? NO_DEVICE : (int)tracer->device_ids.at[device],
                      .value = (int64_t)note->bytes_moved,
                      .start = start,
                      .program = executable->signature.name,
                      .place = place,
                      .step = number,
                      .flops = note->flops,
                      .end = end};
  if (step->kind == STEP_EXCHANGE) {
    event.kind = TRACE_COLLECTIVE;
    event.value = ((const Exchange *)(plan->jobs + step->job))->result_bytes;
  } else if (step->kind == STEP_HOST) {
    event.kind = TRACE_HOST_CALL;
    if (*plan->host_calls[step->index].target) event.name = plan->host_calls[step->index].target;
  }
  trace_record(&event);
}

StepTracer step_tracer(const sy_executable *executable, Ints device_ids) {
  return (StepTracer){{trace_step}, executable, device_ids};
}
