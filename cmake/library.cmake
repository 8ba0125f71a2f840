# The library: `exint` (shared) and `exint_static`, from one set of objects.

find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/kernels.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/kernels/")
add_library(exint_objects OBJECT ${library_sources})
target_include_directories(exint_objects PRIVATE include src)

add_library(exint SHARED $<TARGET_OBJECTS:exint_objects> ${kernel_objects})
add_library(exint_static STATIC $<TARGET_OBJECTS:exint_objects> ${kernel_objects})
set_target_properties(exint PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(exint_static PROPERTIES OUTPUT_NAME exint)
foreach(library exint exint_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
  add_library(exint::${library} ALIAS ${library})
endforeach()

# The tables of functions and names need many relocations. Packed, they take 2% less of the file; glibc reads that
# form from 2.36 on.
include(CheckCSourceCompiles)
set(packed_relocations LINKER:-z,pack-relative-relocs)
set(CMAKE_REQUIRED_LINK_OPTIONS ${packed_relocations} LINKER:--fatal-warnings)
check_c_source_compiles("#include <features.h>
  _Static_assert(__GLIBC_PREREQ(2, 36), \"\");
  int main(void) { return 0; }" EXINT_PACKED_RELOCATIONS)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(EXINT_PACKED_RELOCATIONS)
  target_link_options(exint PRIVATE ${packed_relocations})
endif()

# Packing is plain C that the compiler vectorizes.
file(GLOB packing_sources src/ops/conv/*.c src/ops/gemm/*.c)
set_source_files_properties(${packing_sources} PROPERTIES COMPILE_OPTIONS -O3)

# A small product is over in a few hundred cycles. GCC clears the structs that describe it with `rep stos`, which takes
# tens of cycles to start; libc's memset takes a few. Planning a node is as short, and mostly fills in structs.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mstringop-strategy=libcall EXINT_CLEARS_BY_CALL)
if(EXINT_CLEARS_BY_CALL)
  file(GLOB attention_sources src/ops/attention/*.c)
  file(GLOB_RECURSE planning_sources src/plan/*.c src/steps/*.c src/nodes/*.c src/fuse/*.c src/runtime/*.c)
  set_property(SOURCE ${packing_sources} ${attention_sources} ${planning_sources} src/ops/blocked.c src/ops/product.c
               APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-mstringop-strategy=libcall>)
endif()
