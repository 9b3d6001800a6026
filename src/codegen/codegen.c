// Setting LLVM up for an instruction set, and running its code generator.
#include "codegen/codegen.h"

#include "codegen/generator.h"
#include "codegen/object.h"

#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
  const char *triple, *tuning, *extensions;
  LLVMCodeModel code_model;
  Features features;
} Target;

static const Target sse2 = {"x86_64-unknown-linux-gnu", "x86-64", "", LLVMCodeModelSmall, {16}};

// Those extensions of x86-64-v3 that ISA_AVX2 does not promise are off.
static const Target avx2 = {
    "x86_64-unknown-linux-gnu",
    "x86-64-v3",
    "+fast-gather,-bmi,-bmi2,-lzcnt,-movbe",
    LLVMCodeModelSmall,
    {32, .has_masked_loads = true, .has_float_ops = true},
};

static const Target avx512 = {
    "x86_64-unknown-linux-gnu",
    "x86-64-v4",
    "-prefer-256-bit",
    LLVMCodeModelSmall,
    {64, .has_mask_registers = true, .has_masked_loads = true, .has_float_ops = true},
};

// The tiny model reaches constants by their distance, where the small one would use their page.
static const Target neon = {
    "aarch64-unknown-linux-gnu",
    "generic",
    "+neon",
    LLVMCodeModelTiny,
    {16, .has_dear_constants = true, .has_float_ops = true},
};

static const Target *target_of(Isa isa) {
  switch (isa) {
#ifdef __aarch64__
  case ISA_GENERIC: return &neon;
#else
  case ISA_GENERIC: return &sse2;
#endif
  case ISA_AVX2: return &avx2;
  case ISA_NEON: return &neon;
  default: return &avx512;
  }
}

// The passes that kernels do not repay. Over the kernels of bench/ on a Zen 3, this takes a third
// off the time to compile, and nothing off their speed. The options are global, but only to our own
// copy of LLVM, whose symbols are hidden.
static const char *const llvm_options[] = {
    "systolic",
    // The IR is written as it should run, and uses only masked accesses that the target has.
    "-start-after=codegenprepare",
    // The emitter has hoisted and shared. What is left are constants, which hoisting would spill.
    "-disable-machine-licm",
    "-disable-postra-machine-licm",
    "-disable-machine-cse",
    "-disable-machine-sink",
    "-disable-postra-machine-sink",
    "-disable-machine-dce",
    // There are few branches.
    "-disable-early-taildup",
    "-disable-tail-duplicate",
    "-disable-early-ifcvt",
    "-disable-branch-fold",
    "-x86-cmov-converter=false",
    // Frames are small, and entered once.
    "-disable-ssc",
    "-no-stack-coloring",
    "-enable-shrink-wrap=false",
    "-disable-cfi-fixup",
    "-no-x86-call-frame-opt",
    // These look for what kernels do not have.
    "-disable-post-ra",
    "-disable-copyprop",
    "-x86-machine-combiner=false",
    "-disable-x86-lea-opt",
    "-x86-disable-avoid-SFB",
    "-disable-x86-domain-reassignment",
    "-fixup-byte-word-insts=false",
    "-x86-tile-ra=false",
};

typedef struct {
  Generator generator;
  const Kernel *kernel;
  LLVMTargetMachineRef machine;
  Bytes *out_code;
  sy_status first_error;
  bool is_abandoned; // LLVM's objects are in no state to be used or freed.
} Compilation;

static _Thread_local Compilation *current;

// LLVM exits if this returns.
static void abandon_compilation(const char *reason) {
  if (!current) return;
  current->is_abandoned = true;
  fail(current->generator.arena, SY_INTERNAL, "LLVM cannot compile a kernel: %s", reason);
}

// LLVM aborts if an allocation fails, and its C API has no way to prevent that. So it is not
// entered unless the process could map several times what the largest kernel needs.
static sy_status check_room_for_llvm(void) {
  enum { ROOM_BYTES = 64 << 20 };
  void *room = mmap(NULL, ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return status_out_of_memory();
  munmap(room, ROOM_BYTES);
  return NULL;
}

static void initialise_llvm(void) {
  LLVMInstallFatalErrorHandler(abandon_compilation);
  LLVMParseCommandLineOptions(COUNT_OF(llvm_options), llvm_options, "");
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

// A target machine takes longer to warm up than a kernel does to compile, and serves one thread at
// a time. Idle ones wait here.
enum { MOST_IDLE_MACHINES = 32 };
static _Atomic(LLVMTargetMachineRef) idle_machines[ISA_COUNT][MOST_IDLE_MACHINES];

static sy_status llvm_failure(char *message) {
  sy_status status = sy_status_make(SY_INTERNAL, "LLVM cannot compile a kernel: %s", message);
  LLVMDisposeMessage(message);
  return status;
}

static sy_status take_machine(Isa isa, LLVMTargetMachineRef *out_machine) {
  for (int i = 0; i < MOST_IDLE_MACHINES; i++) {
    *out_machine = atomic_exchange(&idle_machines[isa][i], NULL);
    if (*out_machine) return NULL;
  }
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialise_llvm);
  const Target *target = target_of(isa);
  LLVMTargetRef backend;
  char *message;
  if (LLVMGetTargetFromTriple(target->triple, &backend, &message)) return llvm_failure(message);
  *out_machine =
      LLVMCreateTargetMachine(backend, target->triple, target->tuning, target->extensions,
                              LLVMCodeGenLevelLess, LLVMRelocPIC, target->code_model);
  return NULL;
}

static void return_machine(Isa isa, LLVMTargetMachineRef machine) {
  for (int i = 0; machine && i < MOST_IDLE_MACHINES; i++)
    machine = atomic_exchange(&idle_machines[isa][i], machine);
  if (machine) LLVMDisposeTargetMachine(machine);
}

// Without a handler, LLVM would print an error and exit.
static void note_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context) {
  Compilation *compilation = context;
  if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError && !compilation->first_error)
    compilation->first_error = llvm_failure(LLVMGetDiagInfoDescription(diagnostic));
}

static void add_attribute(const Generator *g, LLVMAttributeIndex index, const char *name) {
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  LLVMAddAttributeAtIndex(g->function, index, LLVMCreateEnumAttribute(g->context, kind, 0));
}

static void write_module(Compilation *compilation) {
  Generator *g = &compilation->generator;
  LLVMTypeRef pointer = LLVMPointerTypeInContext(g->context, 0);
  LLVMTypeRef task = lanes_type(g, K_I64, 1);
  LLVMTypeRef parameters[PARAMETER_COUNT] = {pointer, task, task, pointer};
  LLVMTypeRef result = LLVMVoidTypeInContext(g->context);
  LLVMTypeRef type = LLVMFunctionType(result, parameters, PARAMETER_COUNT, false);
  g->function = LLVMAddFunction(g->module, "kernel", type);
  add_attribute(g, LLVMAttributeFunctionIndex, "nounwind");
  generate_function(g, compilation->kernel);
}

static sy_status emit_code(Compilation *compilation) {
  LLVMModuleRef module = compilation->generator.module;
  LLVMMemoryBufferRef object;
  char *message;
  if (LLVMTargetMachineEmitToMemoryBuffer(compilation->machine, module, LLVMObjectFile, &message,
                                          &object))
    return llvm_failure(message);
  Bytes bytes = {LLVMGetBufferStart(object), LLVMGetBufferSize(object)};
  sy_status status = compilation->first_error;
  if (!status) status = object_link(bytes, compilation->out_code);
  LLVMDisposeMemoryBuffer(object);
  return status;
}

static void compile(void *context) {
  Compilation *compilation = context;
  write_module(compilation);
  sy_status status = emit_code(compilation);
  arena_require(compilation->generator.arena, status);
}

sy_status codegen_compile(const Kernel *kernel, Isa isa, Bytes *out_code) {
  TRY(check_room_for_llvm());
  LLVMTargetMachineRef machine;
  TRY(take_machine(isa, &machine));
  Arena arena = {0};
  Compilation compilation = {
      {&arena, .features = target_of(isa)->features}, kernel, machine, out_code};
  Generator *g = &compilation.generator;
  g->context = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(g->context, note_diagnostic, &compilation);
  g->module = LLVMModuleCreateWithNameInContext("", g->context);
  LLVMSetTarget(g->module, target_of(isa)->triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetModuleDataLayout(g->module, layout);
  LLVMDisposeTargetData(layout);
  g->builder = LLVMCreateBuilderInContext(g->context);

  current = &compilation;
  sy_status status = arena_guard(&arena, compile, &compilation);
  current = NULL;
  arena_release(&arena);
  if (compilation.is_abandoned) return status;

  LLVMDisposeBuilder(g->builder);
  LLVMDisposeModule(g->module);
  LLVMContextDispose(g->context);
  return_machine(isa, machine);
  return status;
}

int64_t codegen_nanoseconds(const Kernel *kernel, Isa isa) {
  // Fitted to 142 kernels with LLVM 19 on a Zen 3, with a mean error of 21%.
  enum { PER_KERNEL = 850000, PER_VECTOR = 21000, PER_SCATTERED_LANE = 43000 };
  int64_t total = PER_KERNEL;
  for (const KInstruction *in = kernel->code; in < kernel->code + kernel->count; in++) {
    if (in->op == K_CONST) continue;
    int64_t bytes = (int64_t)in->lanes * ktype_bytes(in->type == K_BOOL ? K_I32 : in->type);
    total += PER_VECTOR * ceil_div(bytes, isa_vector_bytes(isa));
    if ((in->op == K_LOAD || in->op == K_STORE) && in->lanes > 1 && in->n != 1)
      total += (int64_t)PER_SCATTERED_LANE * in->lanes;
  }
  return total;
}
