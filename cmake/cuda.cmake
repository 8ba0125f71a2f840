# libexint_cuda, from src/cuda. The tests' model is the same sources, built for the host against tests/cuda/model.

file(GLOB cuda_sources CONFIGURE_DEPENDS src/cuda/*.cu)

# exint looks for the library beside itself, and in the lib folder next to a program's.
include(GNUInstallDirs)
foreach(target exint exint_cli exint_python)
  if(TARGET ${target} AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH $ORIGIN ${PROJECT_BINARY_DIR})
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()

if(EXINT_CUDA)
  # Later devices compile the PTX of the last.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  add_library(exint_cuda MODULE ${cuda_sources})
  target_include_directories(exint_cuda PRIVATE include src)
  set_target_properties(exint_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  # With EXINT_WERROR, a kernel that spills or keeps an array in memory fails the build.
  target_compile_options(exint_cuda PRIVATE -fmad=false -lineinfo -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
                                            $<$<BOOL:${EXINT_WERROR}>:-Werror=all-warnings>)
  target_link_options(exint_cuda PRIVATE LINKER:--exclude-libs,ALL)
  if(SKBUILD)
    add_dependencies(exint_python exint_cuda)
    set(site_packages lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
    set_property(TARGET exint_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/../${site_packages}/exint)
    install(TARGETS exint_cuda LIBRARY DESTINATION exint COMPONENT python)
  else()
    install(TARGETS exint_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()

  include(${CMAKE_CURRENT_LIST_DIR}/cuda_bench.cmake)
endif()

if(EXINT_TESTS)
  include(${CMAKE_CURRENT_LIST_DIR}/cuda_tests.cmake)
endif()
