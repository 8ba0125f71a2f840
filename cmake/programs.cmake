# The programs built on the public API.

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/image_(jpeg|png)\\.c$")
add_executable(exint_cli ${cli_sources})
set_target_properties(exint_cli PROPERTIES OUTPUT_NAME exint)
find_package(Iconv REQUIRED)
target_link_libraries(exint_cli PRIVATE exint_static Iconv::Iconv m)
foreach(format JPEG PNG)
  find_package(${format} QUIET)
  if(${format}_FOUND)
    string(TOLOWER ${format} name)
    target_sources(exint_cli PRIVATE cli/image_${name}.c)
    target_compile_definitions(exint_cli PRIVATE CLI_HAS_${format})
    target_link_libraries(exint_cli PRIVATE ${format}::${format})
  endif()
endforeach()

add_executable(exint_peak EXCLUDE_FROM_ALL bench/peak.c)
target_link_libraries(exint_peak PRIVATE exint_static)
set_target_properties(exint_peak PROPERTIES OUTPUT_NAME peak)

# The scaling model takes the place of the thread pool.
add_executable(exint_scaling EXCLUDE_FROM_ALL bench/scaling.c)
target_include_directories(exint_scaling PRIVATE src)
target_link_libraries(exint_scaling PRIVATE exint_static m)
target_link_options(exint_scaling PRIVATE LINKER:--wrap=exint_pool_run)
set_target_properties(exint_scaling PROPERTIES OUTPUT_NAME scaling)

# Each examples/*.c is a program, linked with the shared library as a user's would be.
file(GLOB example_sources CONFIGURE_DEPENDS examples/*.c)
foreach(source ${example_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE exint m)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY examples)
endforeach()
add_subdirectory(examples/operators)
