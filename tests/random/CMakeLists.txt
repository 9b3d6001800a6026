file(GLOB makers CONFIGURE_DEPENDS make_*.c)
add_library(generator STATIC EXCLUDE_FROM_ALL choices.c program.c values.c ${makers})
target_include_directories(generator INTERFACE .)
target_link_libraries(generator core)
target_link_libraries(spmd_random_test generator)

add_executable(random_programs EXCLUDE_FROM_ALL main.c peer.c trial.c)
target_compile_definitions(random_programs PRIVATE PEER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/peer.py")
target_link_libraries(random_programs generator)
add_dependencies(test_programs random_programs)
add_test(NAME random_programs
         COMMAND random_programs 0 1000 O0 passes/2 isa/2 threads native/10 native-isa/50)
set_tests_properties(random_programs PROPERTIES ENVIRONMENT SYSTOLIC_CACHE=off)
