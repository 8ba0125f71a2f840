# Each tests/fuzz/fuzz_*.c is a libFuzzer program. The target `fuzzers` builds them all.

# Kernels have no branches that a file can steer, and counting them would take most of the time.
target_compile_options(exint_objects PRIVATE -fsanitize=fuzzer-no-link)

# Likewise, what the operators compare is data, not the file's structure.
file(GLOB_RECURSE operator_sources src/ops/*.c)
set_property(SOURCE ${operator_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)

# The command line's readers, without its main().
get_target_property(reader_sources exint_cli SOURCES)
list(FILTER reader_sources EXCLUDE REGEX "/main\\.c$")
add_library(cli_readers STATIC ${reader_sources})
target_compile_definitions(cli_readers PRIVATE $<TARGET_PROPERTY:exint_cli,COMPILE_DEFINITIONS>)
target_include_directories(cli_readers PRIVATE src)
target_compile_options(cli_readers PRIVATE -fsanitize=fuzzer-no-link)
get_target_property(reader_libraries exint_cli LINK_LIBRARIES)
target_link_libraries(cli_readers PUBLIC ${reader_libraries})

add_custom_target(fuzzers)
file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
foreach(source ${fuzzer_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} tests/fuzz/harness.c)
  target_include_directories(${name} PRIVATE src cli tests/c)
  target_compile_definitions(${name} PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE cli_readers -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
target_sources(fuzz_model PRIVATE tests/fuzz/onnx_mutator.c)
