# The GPU's tests, which only the target `gpu_tests` builds. `ctest -C gpu_model` adds those that run on the model.

file(GLOB gpu_check_sources CONFIGURE_DEPENDS tests/cuda/check/*.c)
add_executable(check_gpu EXCLUDE_FROM_ALL ${gpu_check_sources} tests/c/check/check.c tests/c/check/cases.c)
target_include_directories(check_gpu PRIVATE src tests/c)
target_link_libraries(check_gpu PRIVATE exint_static Threads::Threads m)
add_custom_target(gpu_tests DEPENDS check_gpu)

if(NOT EXINT_CUDA_MODEL)
  return()
endif()

enable_language(CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_FLAGS_RELEASE -O1)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_library(model_settings INTERFACE)
target_include_directories(model_settings INTERFACE tests/cuda/model include src)
target_compile_options(model_settings INTERFACE -ffp-contract=off -Wall -Wextra $<$<BOOL:${EXINT_WERROR}>:-Werror>)
if(EXINT_SANITIZE)
  target_compile_options(model_settings INTERFACE -fsanitize=${EXINT_SANITIZE} -fno-sanitize-recover=all -g1)
endif()

file(GLOB model_sources CONFIGURE_DEPENDS tests/cuda/model/*.cpp)
add_library(model_device OBJECT EXCLUDE_FROM_ALL ${model_sources})
target_link_libraries(model_device PUBLIC model_settings)
# Its sums are on arrays of its own; checking each access there would take most of the tests' time.
set_source_files_properties(tests/cuda/model/instructions.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O3")

# A source has one language in a folder, so the model gets each through a file that includes it.
set(wrappers)
foreach(source ${cuda_sources})
  get_filename_component(name ${source} NAME_WE)
  file(CONFIGURE OUTPUT model/${name}.cpp CONTENT "#include \"${source}\"\n")
  list(APPEND wrappers ${PROJECT_BINARY_DIR}/model/${name}.cpp)
endforeach()
add_library(exint_cuda_model MODULE EXCLUDE_FROM_ALL ${wrappers})
target_link_libraries(exint_cuda_model PRIVATE model_device)
add_dependencies(gpu_tests exint_cuda_model)

foreach(architecture 75 80)
  add_test(NAME gpu_model_sm_${architecture} CONFIGURATIONS gpu_model COMMAND check_gpu --isa portable)
  set_tests_properties(gpu_model_sm_${architecture} PROPERTIES ENVIRONMENT
    "EXINT_CUDA_LIBRARY=$<TARGET_FILE:exint_cuda_model>;EXINT_MODEL_ARCHITECTURE=${architecture}")
endforeach()

add_dependencies(gpu_tests test_tensors)
add_test(NAME gpu_model_tensors CONFIGURATIONS gpu_model COMMAND test_tensors WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(gpu_model_tensors PROPERTIES ENVIRONMENT "EXINT_CUDA_LIBRARY=$<TARGET_FILE:exint_cuda_model>")

function(add_model_test name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE model_device)
  add_dependencies(gpu_tests ${name})
  add_test(NAME ${name} CONFIGURATIONS gpu_model COMMAND ${name})
endfunction()

add_model_test(gpu_model_faults tests/cuda/faults.cpp)

set(EXINT_CUTLASS "" CACHE PATH "CUTLASS's include folder, to check the model's fragments against")
find_package(CUDAToolkit QUIET)
if(EXINT_CUTLASS AND CUDAToolkit_FOUND)
  add_library(cute_layouts OBJECT EXCLUDE_FROM_ALL tests/cuda/cute_layouts.cpp)
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl)
  target_include_directories(cute_layouts SYSTEM PRIVATE ${EXINT_CUTLASS} ${CUDAToolkit_INCLUDE_DIRS} ${cccl})
  target_compile_options(cute_layouts PRIVATE -O0)
  add_model_test(gpu_model_layouts tests/cuda/layouts.cpp $<TARGET_OBJECTS:cute_layouts>)
else()
  add_test(NAME gpu_model_layouts CONFIGURATIONS gpu_model COMMAND ${CMAKE_COMMAND} -E echo "skipped: it needs CUTLASS and CUDA's headers")
  set_tests_properties(gpu_model_layouts PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
