// Finding the mask of a chain, and the dots that it lets skip work (exec/row_mask.h).
#include "base/table.h"
#include "plan/draft.h"
#include "plan/views.h"

typedef struct {
  PlanDraft *draft;
  int64_t rows;
  const Node *select; // Its condition is the mask.
  Value preds;
  RowMask mask;

  const Action *action; // The kernel being searched.
  Table visited;
} Search;

static const Place *input_place(const Search *s, const Node *node) {
  EACH (input, s->action->nest->inputs)
    if (input->node == node) return &input->place;
  return NULL;
}

static Storage *storage_at(const Search *s, const Place *place) {
  return storage_find(s->action->arrays.at[place->buffer].storage);
}

static bool first_visit(Search *s, const Node *node, intptr_t manner) {
  const intptr_t key[] = {(intptr_t)node, manner};
  return table_add(s->draft->arena, &s->visited, key, sizeof key);
}

// The input that `node` is a view of, or NULL.
static const Place *find_view(const Search *s, const Node *node, Home *view) {
  const Place *place = input_place(s, node);
  if (place) {
    *view = (Home){.offset = place->offset, .strides = place->strides};
    return place;
  }
  if (!op_has(node->op, TRAIT_MOVES) || node->operands.count != 1) return NULL;
  place = find_view(s, node_operand(node, 0), view);
  return place && view_derive(s->draft->arena, node, view) ? place : NULL;
}

static void consider_select(Search *s, const Node *select) {
  Ints dims = select->shape.dims;
  int rank = dims.count - 1;
  Home view;
  if (rank < 1 || rank > ROW_MASK_MOST_RANK || node_elements(select) != s->rows * dims.at[rank])
    return;
  const Place *place = find_view(s, node_operand(select, 0), &view);
  if (!place || view.strides.at[rank] != 1) return;
  s->select = select;
  s->preds = (Value){storage_at(s, place), view.offset};
  s->mask = (RowMask){.rank = rank, .columns = dims.at[rank]};
  for (int i = 0; i < rank; i++) {
    s->mask.dims[i] = dims.at[i];
    s->mask.strides[i] = view.strides.at[i];
  }
}

static void find_select(Search *s, const Node *node) {
  if (s->select || input_place(s, node) || !first_visit(s, node, 0)) return;
  if (node->op == OP_SELECT) consider_select(s, node);
  EACH (operand, node->operands) find_select(s, *operand);
}

// Whether `node` depends on `array` other than element by element where the mask is true.
static bool reads_unmasked(Search *s, const Node *node, const Storage *array, bool masked) {
  const Place *place = input_place(s, node);
  if (place) return !masked && storage_at(s, place) == array;
  if (!first_visit(s, node, masked)) return false;
  masked &= op_has(node->op, TRAIT_ELEMENTWISE) || node->op == OP_RESHAPE;
  for (int i = 0; i < node->operands.count; i++)
    if (reads_unmasked(s, node_operand(node, i), array, masked || (node == s->select && i == 1)))
      return true;
  return false;
}

static void begin_kernel(Search *s, const Action *action) {
  s->action = action;
  s->visited = (Table){0};
}

static bool touches(const Action *action, const Storage *storage, int count) {
  for (int i = 0; i < count; i++)
    if (storage_find(action->arrays.at[i].storage) == storage) return true;
  return false;
}

static bool is_used_only_under_mask(Search *s, const Action *dot, const Action *end) {
  const Storage *result = storage_find(dot->arrays.at[2].storage);
  if (result->area != AREA_WORKER || !result->row_bytes ||
      node_elements(dot->node) != node_elements(s->select))
    return false;
  for (const Action *later = dot + 1; later < end; later++) {
    if (!touches(later, result, later->arrays.count)) continue;
    if (!later->nest || touches(later, result, later->written)) return false;
    begin_kernel(s, later);
    EACH (statement, later->nest->statements)
      if (reads_unmasked(s, statement->node, result, false)) return false;
  }
  return true;
}

static bool sums_over_masked_rows(const Search *s, const Action *dot) {
  const Node *left = node_operand(dot->node, 0);
  return node_elements(left) == node_elements(s->select) && dtype_is_float(left->shape.dtype) &&
         !dot->arrays.at[0].offset && strides_are_dense(left->shape.dims, dot->strides[0]) &&
         ints_are_identity(node_ints(dot->node, ATTR_LHS_BATCH)) &&
         left->shape.dims.at[node_rank(left) - 1] == s->mask.columns &&
         (dot->grain ||
          ints_equal(node_ints(dot->node, ATTR_LHS_CONTRACTING), INTS(node_rank(left) - 1)));
}

static void apply_mask(const Search *s, Action *dot, MaskUse use) {
  RowMask mask = s->mask;
  mask.use = use;
  mask.element_bytes = dtype_bytes(node_operand(dot->node, 0)->shape.dtype);
  dot->mask = arena_copy(s->draft->arena, &mask, sizeof mask);
  PUSH(s->draft->arena, &dot->arrays, s->preds);
}

static void mask_chain(PlanDraft *draft, Action *head) {
  Search s = {draft, head->count};
  Action *end = draft->actions.at + head->target, *masker = head + 1;
  for (; masker < end && !s.select; masker++) {
    if (!masker->nest) continue;
    begin_kernel(&s, masker);
    EACH (statement, masker->nest->statements) find_select(&s, statement->node);
  }
  if (!s.select) return;
  // The mask must be whole before the chain starts.
  for (const Action *link = head + 1; link < end; link++)
    if (link->nest && touches(link, s.preds.storage, link->written)) return;
  for (Action *link = head + 1; link < end; link++) {
    if (link->nest) continue;
    if (link < masker && is_used_only_under_mask(&s, link, end))
      apply_mask(&s, link, MASKS_COLUMNS);
    else if ((link >= masker || link->grain) && sums_over_masked_rows(&s, link))
      apply_mask(&s, link, MASKS_DEPTH);
  }
}

void plan_skip_masked(PlanDraft *draft) {
  EACH (action, draft->actions)
    if (action->kind == STEP_ROWS) mask_chain(draft, action);
}
