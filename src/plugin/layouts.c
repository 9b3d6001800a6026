// The layouts extension. A layout is an order of dimensions, and row-major by default.
#include "plugin/buffer.h"
#include "plugin/executable.h"
#include "runtime/memory/layout.h"

#include <stdio.h>
#include <stdlib.h>

struct PJRT_Layouts_MemoryLayout {
  char text[sizeof "63," * MOST_RANK]; // "{2,1,0}"
  bool is_callers;                     // To destroy.
};

static PJRT_Layouts_MemoryLayout row_major[MOST_RANK + 1];

static PJRT_Layouts_MemoryLayout *spell(PJRT_Layouts_MemoryLayout *layout,
                                        const int64_t *minor_to_major, int rank) {
  *layout = (PJRT_Layouts_MemoryLayout){"{}"};
  char *next = layout->text + 1, *end = layout->text + sizeof layout->text;
  for (int i = 0; i < rank; i++)
    next += snprintf(next, (size_t)(end - next), "%d%c",
                     layout_axis(&(sy_layout){minor_to_major}, rank, i), i < rank - 1 ? ',' : '}');
  return layout;
}

PJRT_Layouts_MemoryLayout *port_layout(Arena *arena, const sy_port *port) {
  if (!port->minor_to_major) return &row_major[port->shape.rank];
  return spell(NEW(arena, PJRT_Layouts_MemoryLayout, 1), port->minor_to_major, port->shape.rank);
}

static PJRT_Error *answer_layout(size_t rank, PJRT_Layouts_MemoryLayout **out_layout) {
  if (rank > MOST_RANK)
    return error_from_status(
        sy_status_make(SY_INVALID_ARGUMENT, "a rank of %zu is more than %d", rank, MOST_RANK));
  *out_layout = &row_major[rank];
  return NULL;
}

static PJRT_Error *destroy(PJRT_Layouts_MemoryLayout_Destroy_Args *args) {
  if (args->layout && args->layout->is_callers) free(args->layout);
  return NULL;
}

static PJRT_Error *serialize(PJRT_Layouts_MemoryLayout_Serialize_Args *args) {
  args->serialized_layout = NULL;
  args->serialized_layout_deleter = delete_nothing;
  return answer_text(args->layout->text, &args->serialized_bytes, &args->serialized_bytes_size);
}

static PJRT_Error *of_client(PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args *args) {
  return answer_layout(args->num_dims, &args->layout);
}

static PJRT_Error *of_buffer(PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args *args) {
  const PJRT_Buffer *buffer = args->buffer;
  if (!buffer->minor_to_major) return answer_layout((size_t)buffer->shape.rank, &args->layout);
  args->layout = malloc(sizeof *args->layout);
  if (!args->layout) return error_from_status(status_out_of_memory());
  spell(args->layout, buffer->minor_to_major, buffer->shape.rank)->is_callers = true;
  return NULL;
}

static PJRT_Error *of_topology(PJRT_Layouts_PJRT_Topology_GetDefaultLayout_Args *args) {
  return answer_layout(args->num_dims, &args->layout);
}

static PJRT_Error *of_results(PJRT_Layouts_PJRT_Executable_GetOutputLayouts_Args *args) {
  args->num_outputs = args->executable->results.count;
  args->layouts = args->executable->results.layouts;
  return NULL;
}

static PJRT_Error *of_parameters(PJRT_Layouts_PJRT_Executable_GetParameterLayouts_Args *args) {
  args->num_parameters = args->executable->parameters.count;
  args->layouts = args->executable->parameters.layouts;
  return NULL;
}

void add_layout_functions(PJRT_Api *api) {
  static PJRT_Layouts_Extension extension = {{sizeof extension, PJRT_Extension_Type_Layouts},
                                             destroy,
                                             serialize,
                                             of_client,
                                             of_buffer,
                                             of_topology,
                                             of_results,
                                             of_parameters};
  for (int rank = 0; rank <= MOST_RANK; rank++) spell(&row_major[rank], NULL, rank);
  add_extension(api, &extension.base);
}
