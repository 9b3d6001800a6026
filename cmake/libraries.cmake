# The two forms of the library. Each holds LLVM, and shows only the symbols of exports.map.

# libsystolic.so is both the C library and the PJRT plugin.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
file(CONFIGURE OUTPUT empty.c CONTENT "// CMake wants every library to have a source of its own.\n")
add_library(systolic_shared SHARED ${PROJECT_BINARY_DIR}/empty.c)
target_link_libraries(systolic_shared PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,core>)
target_link_options(systolic_shared PRIVATE LINKER:--version-script=${exports} -static-libgcc)
set_target_properties(systolic_shared PROPERTIES OUTPUT_NAME systolic LINK_DEPENDS ${exports})
if(NOT SYSTOLIC_SANITIZE)
  target_link_options(systolic_shared PRIVATE LINKER:--no-undefined)
endif()

# libsystolic.a holds one object, prelinked from the core and the archives that it needs, so that
# neither our internal names nor LLVM's can clash with those of the program that links it.
get_target_property(static_dependencies core LINK_LIBRARIES)
list(TRANSFORM static_dependencies REPLACE "^-l:lib(.*)\\.a$" "\\1") # The program's own will do.
set(archives ${static_dependencies})
list(FILTER archives INCLUDE REGEX "\\.a$")
# CMake brackets what other folders added with "::@".
list(FILTER static_dependencies EXCLUDE REGEX "\\.a$|^::@")
list(REMOVE_DUPLICATES static_dependencies)
add_custom_command(
  OUTPUT libsystolic.a
  COMMAND ${with_binutils} sh ${CMAKE_CURRENT_LIST_DIR}/prelink.sh libsystolic.a
          $<TARGET_FILE:core> ${archives}
  DEPENDS core ${CMAKE_CURRENT_LIST_DIR}/prelink.sh
  VERBATIM)
add_custom_target(systolic_archive DEPENDS libsystolic.a)
add_library(systolic_static INTERFACE)
add_dependencies(systolic_static systolic_archive)
target_link_libraries(systolic_static INTERFACE ${PROJECT_BINARY_DIR}/libsystolic.a
                                                ${static_dependencies})
