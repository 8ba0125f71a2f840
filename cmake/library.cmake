# The library: `exint` (shared) and `exint_static`, from one set of objects.

if(NOT WIN32)
  find_package(Threads REQUIRED)
  set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
endif()
include(${CMAKE_CURRENT_LIST_DIR}/kernels.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(kernels|base/system)/")
if(WIN32)
  list(APPEND library_sources src/base/system/windows.c src/base/system/windows_files.c)
elseif(APPLE)
  list(APPEND library_sources src/base/system/posix.c src/base/system/macos.c)
else()
  list(APPEND library_sources src/base/system/posix.c src/base/system/linux.c)
endif()
add_library(exint_objects OBJECT ${library_sources})
target_include_directories(exint_objects PRIVATE include src)

add_library(exint SHARED $<TARGET_OBJECTS:exint_objects> ${kernel_objects})
add_library(exint_static STATIC $<TARGET_OBJECTS:exint_objects> ${kernel_objects})
set_target_properties(exint PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(exint_static PROPERTIES OUTPUT_NAME exint)
foreach(library exint exint_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
  add_library(exint::${library} ALIAS ${library})
endforeach()

if(WIN32)
  # The DLL exports what the public headers declare. It and its import library have the names that MSVC looks for.
  file(GLOB public_headers CONFIGURE_DEPENDS include/exint/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})
  set(exports "EXPORTS\n")
  foreach(header ${public_headers})
    file(READ ${header} text)
    string(REGEX MATCHALL "\nEXINT_API [^(]*" declarations "${text}")
    list(TRANSFORM declarations REPLACE ".*[ *\n]" "")
    list(JOIN declarations "\n" names)
    string(APPEND exports "${names}\n")
  endforeach()
  file(CONFIGURE OUTPUT exint.def CONTENT "${exports}")
  target_sources(exint PRIVATE ${PROJECT_BINARY_DIR}/exint.def)
  set_target_properties(exint PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)

  # Where the processor may lack the instruction; see src/base/system/windows.c.
  foreach(target exint_objects exint_portable)
    target_compile_definitions(${target} PRIVATE fmaf=exint_fmaf)
  endforeach()
endif()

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
