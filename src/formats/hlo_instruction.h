// An instruction of HLO text, between being parsed (hlo_reader.c) and being built.
#pragma once

#include "formats/annotation.h"
#include "formats/hlo_type.h"

typedef struct {
  Bytes name;
  Source source;
  HloScanner value;
  const char *end; // Of the value.
} HloAttribute;

typedef LIST(HloAttribute) HloAttributes;
typedef struct HloInstruction HloInstruction;

struct HloInstruction {
  Bytes name, opcode;
  Source source; // Of the opcode.
  HloType type;
  LIST(HloInstruction *) operands;
  HloAttributes attributes;
  bool is_parameter;
  int64_t number;              // Of a parameter.
  LIST(const void *) literals; // Of a constant: the elements of each leaf.
  Nodes values;                // Once built: a node for each leaf of the type.
};

// What instructions refer to by name.
typedef struct {
  Table ops;         // To an OpInfo.
  Table functions;   // To a Function.
  bool is_optimized; // Whether the module has been through XLA's passes.
  int partition_count;
} HloScope;

HloScope hlo_scope(Arena *arena);
// A scanner at the attribute's value, or NULL.
HloScanner *hlo_find_attribute(HloAttributes attributes, const char *name);
// What an instruction says of its sharding. An optimised module has been partitioned already.
Annotations hlo_annotations(const HloScope *scope, const HloInstruction *instruction);
// Builds any instruction but a parameter, and sets its values.
void hlo_build_instruction(Builder *b, const HloScope *scope, HloInstruction *instruction);
