cmake_minimum_required(VERSION 3.25)
project(systolic VERSION 0.1.0 LANGUAGES C)
include(GNUInstallDirs)

option(SYSTOLIC_WERROR "Treat warnings as errors" OFF)
option(SYSTOLIC_RUNTIME_ONLY "Build only libsystolic_runtime.a, which needs only a C compiler" OFF)
option(SYSTOLIC_BUNDLE "Install OpenBLAS and the licences of what a wheel bundles" OFF)
set(SYSTOLIC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${SYSTOLIC_WERROR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
add_compile_definitions(_GNU_SOURCE)
# Contraction would make results depend on the C compiler; fused multiply-adds are written out.
add_compile_options(-O2 -g1 -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow
                    -Wno-missing-field-initializers)
# Binding at load time keeps the resolver from running between a kernel and its vector arguments.
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:-z,now LINKER:-z,relro)
# The disk cache tells builds apart by it.
add_link_options(LINKER:--build-id)
include_directories(include src)

if(SYSTOLIC_SANITIZE)
  add_compile_options(-O1 -fsanitize=${SYSTOLIC_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # Instrumenting every specialised copy of a microkernel takes minutes; one general copy, a second.
  add_compile_options(-fno-inline -Dalways_inline=unused)
  # Clang's check of indirect calls reads before the callee, where our machine code has no page.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${SYSTOLIC_SANITIZE})
endif()

# lld links LLVM's archives several times faster than the default linker.
find_program(LLD ld.lld HINTS /usr/lib/llvm-19/bin)
if(LLD)
  cmake_path(GET LLD PARENT_PATH lld_folder)
  add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()

set(with_binutils ${CMAKE_COMMAND} -E env NM=${CMAKE_NM} LD=${CMAKE_LINKER}
                  OBJCOPY=${CMAKE_OBJCOPY} AR=${CMAKE_AR})
set(runtime_folders base exec pod routines)

# Each folder of src/ adds its sources and libraries to this archive, in its own CMakeLists.txt.
add_library(core STATIC)
file(GLOB folders CONFIGURE_DEPENDS src/*/CMakeLists.txt)
if(SYSTOLIC_RUNTIME_ONLY)
  list(TRANSFORM runtime_folders REPLACE ".+" "src/\\0/CMakeLists.txt" OUTPUT_VARIABLE folders)
endif()
foreach(list_file ${folders})
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

include(cmake/runtime.cmake)
if(NOT SYSTOLIC_RUNTIME_ONLY)
  include(cmake/libraries.cmake)
endif()
include(cmake/install.cmake)

if(NOT SKBUILD AND NOT SYSTOLIC_RUNTIME_ONLY)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
