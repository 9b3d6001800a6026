#include "runtime/native/planned_image.h"

#include "exec/image.h"

// The attachments. The IR and then the code of each kernel follow.
enum { EXTRA, TOTALS, NOTES, NOTE_STRINGS, KERNELS, FIRST_KERNEL };

typedef struct {
  double flops, bytes_moved;
} Totals;

static size_t ir_bytes(const PlannedKernel *planned) {
  return (size_t)planned->kernel.count * sizeof(KInstruction);
}

Bytes planned_image_write(Arena *arena, const PlannedImage *image) {
  const Planned *planned = &image->planned;
  size_t table_bytes = (size_t)planned->plan.kernel_count * sizeof(PlannedKernel);
  PlannedKernel *kernels = arena_copy(arena, planned->kernels, table_bytes);
  Totals totals = {planned->flops, planned->bytes_moved};
  Pieces attachments = LIST_NEW(arena, Pieces, FIRST_KERNEL);
  attachments.at[EXTRA] = image->extra;
  attachments.at[TOTALS] = (Bytes){(const char *)&totals, sizeof totals};
  attachments.at[NOTES] = (Bytes){(const char *)planned->notes.steps,
                                  (size_t)planned->plan.step_count * sizeof(StepNote)};
  attachments.at[NOTE_STRINGS] = planned->notes.strings;
  attachments.at[KERNELS] = (Bytes){(const char *)kernels, table_bytes};
  for (int i = 0; i < planned->plan.kernel_count; i++) {
    PUSH(arena, &attachments, (Bytes){(const char *)kernels[i].kernel.code, ir_bytes(&kernels[i])});
    PUSH(arena, &attachments, image->code[i]);
    kernels[i].kernel.code = NULL;
  }
  return pieces_join(arena, image_write(arena, &planned->plan, attachments));
}

PlannedImage planned_image_read(Arena *arena, Bytes bytes) {
  Image image;
  arena_require(arena, image_open(pieces_join(arena, LIST_OF(Pieces, Bytes, bytes)), &image));
  image_bind_host_calls(arena, &image);
  const Totals *totals = (const Totals *)image_attachment(&image, TOTALS).at;
  PlannedKernel *kernels = (PlannedKernel *)image_attachment(&image, KERNELS).at;
  Bytes *code = NEW(arena, Bytes, image.plan.kernel_count);
  for (int i = 0; i < image.plan.kernel_count; i++) {
    kernels[i].kernel.code =
        (const KInstruction *)image_attachment(&image, FIRST_KERNEL + 2 * i).at;
    code[i] = image_attachment(&image, FIRST_KERNEL + 2 * i + 1);
  }
  StepNotes notes = {(const StepNote *)image_attachment(&image, NOTES).at,
                     image_attachment(&image, NOTE_STRINGS)};
  return (PlannedImage){{image.plan, kernels, totals->flops, totals->bytes_moved, notes},
                        code,
                        image_attachment(&image, EXTRA)};
}

size_t planned_bytes(const Planned *planned) {
  const Plan *plan = &planned->plan;
  size_t bytes = (size_t)plan->step_count * (sizeof(Step) + sizeof(StepNote)) +
                 (size_t)plan->array_count * sizeof(Location) + (size_t)plan->job_bytes;
  for (int i = 0; i < plan->kernel_count; i++) bytes += ir_bytes(&planned->kernels[i]);
  return bytes;
}
