add_compile_definitions(OWN_PLUGIN="$<TARGET_FILE:systolic_shared>")

foreach(name backend_test plugin_tasks_test)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.c)
  target_link_libraries(${name} systolic_shared cmocka)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT SYSTOLIC_CACHE=off)
endforeach()

add_library(disguised_plugin MODULE EXCLUDE_FROM_ALL disguised_plugin.c)
set_target_properties(disguised_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_dependencies(test_programs backend_test disguised_plugin plugin_tasks_test)
