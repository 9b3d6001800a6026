#include "plan/notes.h"

#include "base/table.h"
#include "plan/draft.h"

#include <string.h>

enum { MOST_NAMES = 6 }; // In that of one step.

typedef struct {
  const char *at[MOST_NAMES];
  int count;
} Names;

static void add_name(Names *names, const char *name) {
  if (names->count && names->at[names->count - 1] == name) return;
  if (names->count < MOST_NAMES)
    names->at[names->count++] = name;
  else
    names->at[MOST_NAMES - 1] = "...";
}

static void add_names(Names *names, const Action *action) {
  switch (action->kind) {
  case STEP_COPY:
  case STEP_UNSWAP: add_name(names, "copy"); break;
  case STEP_KERNEL:
    if (!action->nest) add_name(names, op_name(action->node->op));
    for (int i = 0; action->nest && i < action->nest->statements.count; i++)
      add_name(names, op_name(action->nest->statements.at[i].node->op));
    break;
  case STEP_ROUTINE:
  case STEP_HOST:
  case STEP_EXCHANGE:
    add_name(names, action->node->op == OP_ROUTINE ? routine_get(action->routine)->name
                                                   : op_name(action->node->op));
    break;
  default: break;
  }
}

typedef struct {
  Text strings;
  Table files; // From a name to its offset.
} Strings;

static int32_t add_joined(Strings *s, const Names *names) {
  if (!names->count) return 0;
  int32_t offset = (int32_t)s->strings.size;
  for (int i = 0; i < names->count; i++) {
    if (i) text_append(&s->strings, " + ", strlen(" + "));
    text_append(&s->strings, names->at[i], strlen(names->at[i]));
  }
  text_append(&s->strings, "", 1);
  return offset;
}

static int32_t add_file(Strings *s, const char *file) {
  if (!file) return 0;
  Arena *arena = s->strings.arena;
  int32_t **offset = (int32_t **)table_slot(arena, &s->files, file, strlen(file));
  if (!*offset)
    *offset = arena_copy(arena, &(int32_t){add_joined(s, &(Names){{file}, 1})}, sizeof(int32_t));
  return **offset;
}

// Steps that run as one are at the place of that with the most work.
static StepNote note_actions(Strings *s, const Action *first, const Action *end) {
  StepNote note = {0};
  Names names = {0};
  const Action *placed = NULL;
  for (const Action *action = first; action < end; action++) {
    add_names(&names, action);
    if (action->node && action->node->source.file && (!placed || action->flops > placed->flops))
      placed = action;
    if (action->repetition || first->kind == STEP_PARTS) continue; // Its trips are not counted.
    note.flops += action->flops;
    note.bytes_moved += action->bytes_moved;
  }
  Source source = placed ? placed->node->source : (Source){0};
  note.name = add_joined(s, &names);
  note.file = add_file(s, source.file);
  note.line = source.line;
  note.column = source.column;
  return note;
}

StepNotes plan_note_steps(Arena *out, const PlanDraft *draft) {
  Strings s = {{draft->arena}};
  text_append(&s.strings, "", 1);
  const Action *actions = draft->actions.at;
  StepNote *notes = NEW(out, StepNote, draft->actions.count);
  for (int i = 0, end; i < draft->actions.count; i = end) {
    end = action_is_head(&actions[i]) ? actions[i].target : i + 1;
    notes[i] = note_actions(&s, actions + i, actions + end);
  }
  return (StepNotes){notes, {arena_copy(out, s.strings.at, s.strings.size), s.strings.size}};
}
