file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(core PRIVATE ${sources})

# Only the two code generators are linked, statically. llvm-config is asked rather than LLVM's CMake
# package, which needs C++ and every optional dependency of LLVM.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(llvm_includes --includedir)
ask_llvm(llvm_archives --link-static --libfiles x86codegen aarch64codegen)

target_include_directories(core SYSTEM PUBLIC ${llvm_includes})
# Loading the system's libstdc++ would break a later library that needs a newer one, as conda's do.
target_link_libraries(core PUBLIC ${llvm_archives} -l:libstdc++.a z zstd m)
