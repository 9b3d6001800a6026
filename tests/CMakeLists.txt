# Not part of the default target, so that only the tests need cmocka.
add_custom_target(test_programs DEPENDS conformance)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  add_dependencies(test_programs ${name})
  target_link_libraries(${name} core cmocka)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT SYSTOLIC_CACHE=off)
endforeach()

set(cli ${PROJECT_SOURCE_DIR}/src/cli)
add_executable(conformance conformance/conformance.c ${cli}/cases.c ${cli}/memory.c)
target_link_libraries(conformance systolic_shared)

# It passes emulated vectors by value, and GCC's note on their ABI ignores pragmas.
target_compile_options(contraction_emulated_test PRIVATE -Wno-psabi)

# The functions that this test stands in for.
foreach(name malloc calloc realloc aligned_alloc strdup free mmap arena_alloc arena_copy
             codegen_compile LLVMTargetMachineEmitToMemoryBuffer)
  target_link_options(allocation_failure_test PRIVATE LINKER:--wrap=${name})
endforeach()

add_subdirectory(fuzz)
add_subdirectory(hardware)
add_subdirectory(random)
