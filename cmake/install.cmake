# What `cmake --install` and the wheel hold. Every path is relative, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(templates ${CMAKE_CURRENT_LIST_DIR})

function(install_pkg_config name)
  set(folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${folder}
             OUTPUT_VARIABLE to_headers)
  cmake_parse_arguments(PARSE_ARGV 1 pc "" "DESCRIPTION;LIBS;PRIVATE" "")
  configure_file(${templates}/pkg-config.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install(DIRECTORY include/ TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/libsystolic_runtime.a TYPE LIB)
install_pkg_config(systolic-runtime DESCRIPTION "Runs models that Systolic compiled ahead of time"
                   LIBS "-lsystolic_runtime -lm -pthread")
if(SYSTOLIC_RUNTIME_ONLY)
  return()
endif()

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE to_libraries)
# One search path serves the build and the installed tree. To change it on installing, CMake would
# pad it with empty entries, and those mean the current folder.
set_target_properties(systolic PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_libraries}")
set_target_properties(systolic_shared systolic_tpu PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(systolic systolic_shared systolic_tpu PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS systolic systolic_shared systolic_tpu)
if(TARGET systolic_mpi)
  install(TARGETS systolic_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

add_custom_command(
  OUTPUT systolic.1
  COMMAND sh ${templates}/manual.sh $<TARGET_FILE:systolic> systolic.1
  DEPENDS systolic ${templates}/manual.sh
  VERBATIM)
add_custom_target(manual ALL DEPENDS systolic.1)
install(FILES ${PROJECT_BINARY_DIR}/systolic.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# What libsystolic.a needs, by the names that a linker takes.
list(TRANSFORM static_dependencies REPLACE "^.*/lib(.*)\\.so$" "\\1" OUTPUT_VARIABLE static_names)
list(JOIN static_names " -l" static_flags)
install_pkg_config(systolic DESCRIPTION "Compiles and runs XLA programs" LIBS -lsystolic
                   PRIVATE -l${static_flags})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/systolic)
configure_package_config_file(
  ${templates}/systolic-config.cmake.in systolic-config.cmake INSTALL_DESTINATION ${package}
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(systolic-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/systolic-config.cmake
              ${PROJECT_BINARY_DIR}/systolic-config-version.cmake DESTINATION ${package})

if(NOT SKBUILD)
  install(FILES ${PROJECT_BINARY_DIR}/libsystolic.a TYPE LIB)
  install(DIRECTORY docs/ TYPE DOC)
  install(FILES LICENSE TYPE DOC)
endif()

# auditwheel adds the libraries that a wheel links. This one is loaded by name, so it cannot see it.
if(SYSTOLIC_BUNDLE)
  find_library(OPENBLAS libopenblas.so.0 REQUIRED)
  file(REAL_PATH ${OPENBLAS} openblas)
  install(FILES ${openblas} TYPE LIB RENAME libopenblas.so.0)
  foreach(debian_package libbz2-1.0 libgfortran5 libjansson4 libopenblas0 libprotobuf-c1 libsleef3
                         libssl3 libstdc++6 libxxhash-dev libzip4 libzstd1 llvm-19-dev)
    install(FILES /usr/share/doc/${debian_package}/copyright
            DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses RENAME ${debian_package})
  endforeach()
endif()
