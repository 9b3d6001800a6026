// A plan as text, for --dump.
#include "plan/planner.h"

#include "pod/exchange.h"

#include <inttypes.h>

static void print_location(Text *text, Location location) {
  static const char *const names[] = {[AREA_WORKSPACE] = "workspace",
                                      [AREA_WORKER] = "worker",
                                      [AREA_CONSTANTS] = "constants",
                                      [AREA_PARAMETER] = "parameter",
                                      [AREA_RESULT] = "result"};
  text_format(text, " %s", names[location.area]);
  if (location.area >= AREA_PARAMETER) text_format(text, "%d", location.index);
  if (location.offset) text_format(text, "+%" PRId64, location.offset);
}

static void print_step(Text *text, const Plan *plan, const Step *step) {
  switch (step->kind) {
  case STEP_KERNEL:
    text_format(text, "kernel %d, %" PRId64 " tasks:", step->index, step->count);
    break;
  case STEP_ROUTINE: text_format(text, "%s:", routine_get((RoutineId)step->index)->name); break;
  case STEP_HOST: text_format(text, "host call %s:", plan->host_calls[step->index].target); break;
  case STEP_EXCHANGE:
    text_format(text, "%s:", exchange_name((const Exchange *)(plan->jobs + step->job)));
    break;
  case STEP_DEVICE_ID:
    text_format(text, "device / %" PRId64 " %% %" PRId64 ":", step->grain, step->count);
    break;
  case STEP_COPY: text_format(text, "copy %" PRId64 " bytes:", step->count); break;
  case STEP_SLIDE: text_format(text, "slide operand %d:", step->target); break;
  case STEP_SWAP: text_format(text, "from step %d, swap", step->target); break;
  case STEP_UNSWAP: text_format(text, "undo the swap of step %d:", step->target); break;
  case STEP_JUMP: text_format(text, "go to %d", step->target); break;
  case STEP_JUMP_UNLESS: text_format(text, "go to %d unless", step->target); break;
  case STEP_SWITCH: text_format(text, "take one of the next %" PRId64 " by", step->count); break;
  case STEP_WAVE: text_format(text, "until step %d, all at once", step->target); break;
  case STEP_PARTS:
    text_format(text, "until step %d, in %" PRId64 " parts at once:", step->target, step->count);
    break;
  case STEP_ROWS:
    text_format(text, "up to step %d, %" PRId64 " of %" PRId64 " rows at a time", step->target,
                step->grain, step->count);
    if (step->span != step->grain) text_format(text, ", summing each %" PRId64, step->span);
    break;
  }
  for (int i = 0; i < step->array_count; i++)
    print_location(text, plan->arrays[step->first_array + i]);
}

void planned_print(Text *text, const Planned *planned) {
  const Plan *plan = &planned->plan;
  text_format(text,
              "bytes: %" PRId64 " of workspace, %" PRId64 " for each worker, %" PRId64
              " of constants\n",
              plan->workspace_bytes, plan->worker_bytes, plan->constant_bytes);
  for (int i = 0; i < plan->step_count; i++) {
    text_format(text, "%5d  ", i);
    print_step(text, plan, &plan->steps[i]);
    text_format(text, "\n");
  }
  for (int i = 0; i < plan->kernel_count; i++) {
    text_format(text, "\nkernel %d, about %.0f ns\n", i, planned->kernels[i].native_nanoseconds);
    kernel_print(text, &planned->kernels[i].kernel);
  }
}
