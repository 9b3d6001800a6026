add_compile_definitions(OWN_PLUGIN="$<TARGET_FILE:systolic_shared>")

add_executable(backend_test EXCLUDE_FROM_ALL backend_test.c)
target_link_libraries(backend_test systolic_shared cmocka)
add_test(NAME backend_test COMMAND backend_test)

add_library(disguised_plugin MODULE EXCLUDE_FROM_ALL disguised_plugin.c)
set_target_properties(disguised_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_dependencies(test_programs backend_test disguised_plugin)
