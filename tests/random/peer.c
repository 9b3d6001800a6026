// A request is a line (the evaluator and two sizes), the program and its inputs. An answer is a
// size and the results; or a negative size and why there are none.
#include "peer.h"

#include "formats/mlir/writer.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t peer;
static int line = -1;

void peer_stop(void) {
  if (!peer) return;
  close(line);
  kill(peer, SIGKILL);
  waitpid(peer, NULL, 0);
  peer = 0;
}

void peer_start(const char *python) {
  peer_stop();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || (peer = fork()) < 0) abort();
  if (!peer) {
    dup2(ends[1], STDIN_FILENO);
    execlp(python, python, PEER_SCRIPT, (char *)NULL);
    perror(python);
    _exit(EXIT_FAILURE);
  }
  close(ends[1]);
  line = ends[0];
}

static void receive(void *bytes, size_t size, bool is_xla, Arena *arena) {
  if (!size || recv(line, bytes, size, MSG_WAITALL) == (ssize_t)size) return;
  if (is_xla) _exit(EXIT_PEER_LOST);
  fail(arena, SY_UNAVAILABLE, "peer.py gave no answer");
}

// Returns NULL, or why there are no results.
static const char *ask(bool is_xla, Text *text, const RandomProgram *program, Arrays *out_results) {
  Arena *arena = text->arena;
  const Function *entry = program->module.entry;
  size_t text_size = text->size;
  for (int i = 0; i < entry->parameters.count; i++)
    text_append(text, program->inputs.at[i], (size_t)shape_bytes(entry->parameters.at[i]->shape));
  Text request = {.arena = arena};
  text_format(&request, "%s %zu %zu\n", is_xla ? "xla" : "numpy", text_size,
              text->size - text_size);
  text_append(&request, text->at, text->size);
  send(line, request.at, request.size, MSG_NOSIGNAL);

  int64_t size = 0, expected = 0;
  receive(&size, sizeof size, is_xla, arena);
  char *answer = NEW(arena, char, llabs(size) + 1);
  receive(answer, (size_t)llabs(size), is_xla, arena);
  if (size < 0) return answer;
  *out_results = (Arrays){0};
  EACH (result, entry->results) {
    PUSH(arena, out_results, answer + min64(expected, size));
    expected += shape_bytes((*result)->shape);
  }
  return expected == size ? NULL : "the results have other sizes";
}

bool ask_xla(Arena *arena, const RandomProgram *program, Arrays *out_results) {
  Text text = {.arena = arena};
  write_stablehlo_to_compile(&text, &program->module);
  return !ask(true, &text, program, out_results);
}

static void write_ids(Text *json, Nodes nodes) {
  text_format(json, "[");
  for (int i = 0; i < nodes.count; i++) text_format(json, "%s%d", i ? "," : "", nodes.at[i]->id);
  text_format(json, "]");
}

static void write_attr(Text *json, const Attr *attr) {
  text_format(json, "\"%s\":", attr_name(attr->key));
  switch (attr_form(attr->key)) {
  case FORM_INT: text_format(json, "%" PRId64 ",", attr->integer); return;
  case FORM_INTS: text_format(json, "[%s],", ints_text(json->arena, attr->ints)); return;
  case FORM_REAL: text_format(json, "%.17g,", attr->real); return;
  case FORM_BYTES: break;
  }
  text_format(json, "\"");
  for (size_t i = 0; i < attr->bytes.size; i++) {
    unsigned char byte = (unsigned char)attr->bytes.at[i];
    text_append(json, (char[]){"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]}, 2);
  }
  text_format(json, "\",");
}

// The graph as JSON, so that NumPy's verdict depends on none of our writers.
static void write_function(Text *json, const Function *function) {
  text_format(json, "{\"nodes\":[");
  EACH (item, function->nodes) {
    const Node *node = *item;
    text_format(json, "%s{\"op\":\"%s\",", node->id ? "," : "", op_table[node->op].name);
    EACH (attr, node->attrs) write_attr(json, attr);
    Shape last = node->results.at[node->results.count - 1]->shape;
    text_format(json, "\"dtype\":\"%s\",\"shape\":[%s],\"operands\":", dtype_name(last.dtype),
                ints_text(json->arena, last.dims));
    write_ids(json, node->operands);
    text_format(json, ",\"regions\":[");
    for (int i = 0; i < node->regions.count; i++) {
      if (i) text_format(json, ",");
      write_function(json, node->regions.at[i]);
    }
    text_format(json, "]}");
  }
  text_format(json, "],\"results\":");
  write_ids(json, function->results);
  text_format(json, "}");
}

Arrays ask_numpy(Arena *arena, const RandomProgram *program) {
  Text json = {.arena = arena};
  write_function(&json, program->module.entry);
  Arrays results = {0};
  const char *refusal = ask(false, &json, program, &results);
  if (refusal) fail(arena, SY_INTERNAL, "NumPy: %s", refusal);
  return results;
}
