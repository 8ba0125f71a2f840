# The GPU's benchmark. Each peer that is found is built into it, and it reports the others as skipped.

find_package(CUDAToolkit REQUIRED)
add_executable(bench_gpu EXCLUDE_FROM_ALL bench/gpu/main.c bench/gpu/device.c)
target_link_libraries(bench_gpu PRIVATE exint_static CUDA::cudart m)
set_target_properties(bench_gpu PROPERTIES BUILD_RPATH $ORIGIN)
add_custom_target(gpu_benchmarks DEPENDS bench_gpu)

if(TARGET CUDA::cublasLt)
  target_sources(bench_gpu PRIVATE bench/gpu/cublas.c)
  target_compile_definitions(bench_gpu PRIVATE BENCH_HAS_CUBLAS)
  target_link_libraries(bench_gpu PRIVATE CUDA::cublasLt)
endif()

# cuDNN is often there only in the wheel that PyTorch brings, whose library has no name without a version.
set(EXINT_BENCH_PYTHON python3 CACHE STRING "An interpreter among whose packages to look for cuDNN")
execute_process(COMMAND ${EXINT_BENCH_PYTHON} -c "import nvidia.cudnn as wheel; print(*wheel.__path__, sep=';')"
                OUTPUT_VARIABLE cudnn_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_library(cudnn_library NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} ${cudnn_wheel} PATH_SUFFIXES lib)
find_path(cudnn_headers cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${cudnn_wheel} PATH_SUFFIXES include)
if(cudnn_library AND cudnn_headers)
  target_sources(bench_gpu PRIVATE bench/gpu/cudnn.c)
  target_compile_definitions(bench_gpu PRIVATE BENCH_HAS_CUDNN)
  target_include_directories(bench_gpu SYSTEM PRIVATE ${cudnn_headers})
  target_link_libraries(bench_gpu PRIVATE ${cudnn_library})
endif()

# Times every tiling, for the estimates of src/gpu/choice.c.
add_executable(time_gpu_tilings EXCLUDE_FROM_ALL tools/time_gpu_tilings.c)
target_include_directories(time_gpu_tilings PRIVATE src)
target_link_libraries(time_gpu_tilings PRIVATE exint_static m)
set_target_properties(time_gpu_tilings PROPERTIES BUILD_RPATH $ORIGIN)
add_dependencies(gpu_benchmarks time_gpu_tilings)
