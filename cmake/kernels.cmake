# Kernels are templates, compiled once for each instruction set with that set's flags:
#   src/kernels/vector/*.c  once for each vector width
#   src/kernels/dot/*.c     once for each way to multiply integers
# A file src/kernels/<architecture>/<name>_<isa>.c is compiled for that instruction set alone, in the place of the
# template <name>.c if there is one. src/kernels/table.h lists the same builds.

file(GLOB vector_templates CONFIGURE_DEPENDS src/kernels/vector/*.c)
file(GLOB dot_templates CONFIGURE_DEPENDS src/kernels/dot/*.c)
set(kernel_objects)

function(add_kernel_objects target isa)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "TEMPLATES;FLAGS")
  file(GLOB own_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/*/*_${isa}.c)
  foreach(source ${own_sources})
    string(REGEX REPLACE ".*/(.*)_${isa}\\.c$" "\\1" name ${source})
    list(FILTER arg_TEMPLATES EXCLUDE REGEX "/${name}\\.c$")
  endforeach()
  add_library(${target} OBJECT ${arg_TEMPLATES} ${own_sources})
  target_include_directories(${target} PRIVATE include src)
  target_compile_definitions(${target} PRIVATE EXINT_THIS_ISA=${isa} EXINT_FOR_${isa})
  target_compile_options(${target} PRIVATE ${arg_FLAGS})
  # Or a loop's speed changes by several percent with the size of whatever is linked before it.
  target_compile_options(${target} PRIVATE -falign-functions=64)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Coverage>:-fprofile-update=single>) # inner loops need the speed
  # Instrumenting unrolled vector code takes minutes a file. Sanitizers see the same templates in the portable build,
  # and the checker's guard pages watch the others.
  if(NOT isa STREQUAL portable)
    set_target_properties(${target} PROPERTIES UNSANITIZED ON)
  endif()
endfunction()

macro(add_kernels isa)
  add_kernel_objects(exint_${isa} ${isa} ${ARGN})
  list(APPEND kernel_objects $<TARGET_OBJECTS:exint_${isa}>)
endmacro()

# Few processors run the portable kernels, but every library holds them. So only their products are unrolled.
set(compact_templates ${vector_templates} ${dot_templates})
list(FILTER compact_templates EXCLUDE REGEX "/gemm_[a-z0-9]+\\.c$")
set_property(SOURCE ${compact_templates} APPEND PROPERTY COMPILE_DEFINITIONS
             $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,exint_portable>:EXINT_COMPACT>)

add_kernels(portable TEMPLATES ${vector_templates} ${dot_templates})
if(EXINT_FUZZ)
  add_compile_definitions(EXINT_ONLY_PORTABLE)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
  set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  add_kernels(avx2 TEMPLATES ${vector_templates} ${dot_templates} FLAGS ${avx2})
  add_kernels(avxvnni TEMPLATES ${dot_templates} FLAGS ${avx2} -mavxvnni)
  add_kernels(avx512 TEMPLATES ${vector_templates} ${dot_templates} FLAGS ${avx512})
  add_kernels(avx512vnni TEMPLATES ${dot_templates} FLAGS ${avx512} -mavx512vnni)
  add_kernels(amx FLAGS ${avx512} -mamx-tile -mamx-int8)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(byte_templates ${dot_templates})
  list(FILTER byte_templates EXCLUDE REGEX "_i16\\.c$")
  # GCC's scheduling before register allocation spills the tiles.
  set(neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  add_kernels(neon TEMPLATES ${vector_templates} ${dot_templates} FLAGS ${neon})
  add_kernels(dotprod TEMPLATES ${byte_templates} FLAGS ${neon} -march=armv8.2-a+dotprod)
  add_kernels(i8mm TEMPLATES ${byte_templates} FLAGS ${neon} -march=armv8.2-a+dotprod+i8mm)
endif()
