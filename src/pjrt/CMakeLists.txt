find_program(PROTOC_C protoc-c REQUIRED)
find_library(PROTOBUF_C protobuf-c REQUIRED)

# Generated while configuring, so that linters find the header before anything is built.
if(${CMAKE_CURRENT_SOURCE_DIR}/messages.proto IS_NEWER_THAN
   ${CMAKE_CURRENT_BINARY_DIR}/messages.pb-c.c)
  execute_process(COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} messages.proto
                  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS messages.proto)

file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(core PRIVATE ${sources} ${CMAKE_CURRENT_BINARY_DIR}/messages.pb-c.c)
set_source_files_properties(wire.c ../plugin/options.c TARGET_DIRECTORY core PROPERTIES
                            COMPILE_OPTIONS "-isystem;${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(core PUBLIC ${PROTOBUF_C})
