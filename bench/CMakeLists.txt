add_executable(bench_matmul matmul.c)
target_link_libraries(bench_matmul systolic_shared)

add_executable(bench_call_overhead call_overhead.c)
target_link_libraries(bench_call_overhead systolic_shared)

add_executable(bench_memory memory.c)
target_link_libraries(bench_memory systolic_shared)

# It reaches into the library, to call the plugin directly as well.
add_executable(bench_plugin_overhead EXCLUDE_FROM_ALL plugin_overhead.c)
target_link_libraries(bench_plugin_overhead core)

add_executable(bench_tasks tasks.c)
target_link_libraries(bench_tasks systolic_shared)
target_include_directories(bench_plugin_overhead SYSTEM PRIVATE
                           $<TARGET_PROPERTY:core,INCLUDE_DIRECTORIES>)
