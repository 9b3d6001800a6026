# libsystolic_runtime.a, which runs exported models: the core's objects from the folders that need
# nothing of the compiler, and src/model.

list(JOIN runtime_folders "|" pattern)
set(runtime_objects "$<FILTER:$<TARGET_OBJECTS:core>,INCLUDE,core.dir/(\\./)?src/(${pattern})/>")
# Routines that are built once for each instruction set come as object libraries.
get_target_property(variants core SOURCES)
list(FILTER variants INCLUDE REGEX "TARGET_OBJECTS:(sort|real)_kernels")

list(TRANSFORM runtime_folders REPLACE ".+" "src/\\0/*" OUTPUT_VARIABLE stamped)
file(GLOB_RECURSE stamped CONFIGURE_DEPENDS ${stamped} src/model/* include/systolic_runtime.h)
list(FILTER stamped INCLUDE REGEX "\\.(c|h|def|inc)$")
add_custom_command(
  OUTPUT runtime_stamp.c
  COMMAND sh ${CMAKE_CURRENT_LIST_DIR}/stamp.sh runtime_stamp.c ${PROJECT_VERSION} ${stamped}
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/stamp.sh ${stamped}
  VERBATIM)
add_library(runtime_stamp OBJECT ${PROJECT_BINARY_DIR}/runtime_stamp.c)
target_sources(core PRIVATE $<TARGET_OBJECTS:runtime_stamp>)

add_library(model OBJECT src/model/model.c)
set(members $<TARGET_OBJECTS:model> $<TARGET_OBJECTS:runtime_stamp> ${runtime_objects} ${variants})
add_custom_command(
  OUTPUT libsystolic_runtime.a
  COMMAND ${with_binutils} sh ${CMAKE_CURRENT_LIST_DIR}/runtime.sh libsystolic_runtime.a ${members}
  DEPENDS core model $<TARGET_OBJECTS:model> ${CMAKE_CURRENT_LIST_DIR}/runtime.sh
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(runtime ALL DEPENDS libsystolic_runtime.a)
