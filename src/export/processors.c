#include "export/processors.h"

#include "base/text.h"

#include <strings.h>

#ifdef __aarch64__
enum { HOST_IS_ARM = true };
#else
enum { HOST_IS_ARM = false };
#endif

// Names are those of GCC and Clang, or our own for an instruction set. Where members of a family
// differ, the row has a common small cache: blocks that fit that one fit the larger ones too.
static const struct {
  const char *name;
  Isa isa;
  int l2_kibibytes; // 0 for this machine, whatever it is.
} processors[] = {
    {"host"},
    {"native"},
    {"generic", ISA_GENERIC, 256},
    {"x86-64", ISA_GENERIC, 256},
    {"x86-64-v2", ISA_GENERIC, 256},
    {"x86-64-v3", ISA_AVX2, 512},
    {"x86-64-v4", ISA_AVX512, 1024},
    {"avx2", ISA_AVX2, 512},
    {"avx512", ISA_AVX512, 1024},
    {"avx512_vnni", ISA_AVX512_VNNI, 1024},
    {"avx512_bf16", ISA_AVX512_BF16, 1024},
    {"haswell", ISA_AVX2, 256},
    {"skylake", ISA_AVX2, 256},
    {"skylake-avx512", ISA_AVX512, 1024},
    {"cascadelake", ISA_AVX512_VNNI, 1024},
    {"icelake-server", ISA_AVX512_VNNI, 1280},
    {"sapphirerapids", ISA_AVX512_BF16, 2048},
    {"znver2", ISA_AVX2, 512},
    {"znver3", ISA_AVX2, 512},
    {"znver4", ISA_AVX512_BF16, 1024},
    {"znver5", ISA_AVX512_BF16, 1024},
    {"aarch64", ISA_NEON, 512},
    {"arm64", ISA_NEON, 512},
    {"armv8-a", ISA_NEON, 512},
    {"neon", ISA_NEON, 512},
    {"cortex-a72", ISA_NEON, 256},
    {"cortex-a76", ISA_NEON, 512},
    {"neoverse-n1", ISA_NEON, 1024},
    {"neoverse-v1", ISA_NEON, 1024},
    {"neoverse-v2", ISA_NEON, 1024},
};

const char *processor_name(int index) {
  return index >= 0 && index < COUNT_OF(processors) ? processors[index].name : NULL;
}

Processor processor_find(Arena *arena, const char *name) {
  if (!name) name = "host";
  Text known = {arena};
  for (int i = 0; i < COUNT_OF(processors); i++) {
    text_format(&known, "%s%s", i ? ", " : "", processors[i].name);
    if (strcasecmp(name, processors[i].name) != 0) continue;
    if (!processors[i].l2_kibibytes)
      return (Processor){cpu_host()->isa, cpu_host()->l2_bytes, HOST_IS_ARM};
    Isa isa = processors[i].isa;
    // The code generator takes ISA_GENERIC for its own architecture.
    if (isa == ISA_GENERIC && HOST_IS_ARM)
      fail(arena, SY_UNIMPLEMENTED, "compiling for %s takes an x86 machine; x86-64-v3 does not",
           name);
    return (Processor){isa, processors[i].l2_kibibytes * 1024L, isa == ISA_NEON};
  }
  fail(arena, SY_INVALID_ARGUMENT, "unknown CPU \"%s\"; the CPUs are %s", name,
       text_string(&known));
}
