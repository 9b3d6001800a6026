# libsystolic_tpu.so uses only the public API, and finds libsystolic.so beside itself.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(systolic_tpu SHARED ${sources})
target_link_libraries(systolic_tpu PRIVATE systolic_shared)
set_target_properties(systolic_tpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
