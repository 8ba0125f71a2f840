# Each tests/c/test_*.c is a program; the files of tests/c/check together make `check_kernels`.
# Both see src/ and tests/c/support. Exit status 77 means skipped. The target `c_tests` builds them all.

enable_testing()
find_package(Threads REQUIRED) # on Windows too: the tests start threads as POSIX does
add_custom_target(c_tests)
file(GLOB support_sources CONFIGURE_DEPENDS tests/c/support/*.c)
if(support_sources)
  add_library(test_support STATIC ${support_sources})
  target_include_directories(test_support PRIVATE src tests/c)
  target_link_libraries(test_support PRIVATE exint_static)
endif()

function(add_c_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE src tests/c)
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:test_support> exint_static Threads::Threads m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  target_link_options(${name} PRIVATE $<$<PLATFORM_ID:Windows>:-static>)
  target_compile_definitions(${name} PRIVATE $<$<PLATFORM_ID:Windows>:fmaf=exint_fmaf>) # as in the library
  add_dependencies(c_tests ${name})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  list(FILTER test_sources EXCLUDE REGEX "/test_linux\\.c$")
endif()
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_c_test(${name} ${source})
endforeach()

set_tests_properties(test_pool PROPERTIES TIMEOUT 600) # a worker that is never woken shows as a test that never ends

file(GLOB check_sources CONFIGURE_DEPENDS tests/c/check/*.c)
if(check_sources)
  add_c_test(check_kernels ${check_sources})
endif()

if(TARGET exint_amx AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  include(${CMAKE_CURRENT_LIST_DIR}/models.cmake)
endif()
