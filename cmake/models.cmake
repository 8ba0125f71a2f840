# On x86 Linux, for `make test-emulated`: the checker on models of VNNI and AMX, and the check of those models.

add_library(instruction_models STATIC EXCLUDE_FROM_ALL tests/c/models/vnni.c tests/c/models/amx.c)
add_executable(check_models EXCLUDE_FROM_ALL tests/c/models/check_models.c)

# These objects come before the library, so the linker leaves out its own VNNI kernels.
set(modelled -DEXINT_MODEL_VNNI -I${PROJECT_SOURCE_DIR}/tests/c/models)
add_kernel_objects(modelled_avxvnni avxvnni TEMPLATES ${dot_templates} FLAGS ${avx2} ${modelled})
add_kernel_objects(modelled_avx512vnni avx512vnni TEMPLATES ${dot_templates} FLAGS ${avx512} ${modelled})
set_target_properties(modelled_avxvnni modelled_avx512vnni PROPERTIES EXCLUDE_FROM_ALL ON)
add_executable(check_modelled EXCLUDE_FROM_ALL ${check_sources} tests/c/models/modelled_cpu.c)
target_link_libraries(check_modelled PRIVATE modelled_avxvnni modelled_avx512vnni)
target_link_options(check_modelled PRIVATE LINKER:--wrap=exint_isa_available,--wrap=exint_isa_choose,--wrap=pthread_sigmask
                                           LINKER:--wrap=exint_system_request_tiles)

foreach(program check_models check_modelled)
  target_include_directories(${program} PRIVATE src tests/c)
  target_link_libraries(${program} PRIVATE instruction_models $<TARGET_NAME_IF_EXISTS:test_support> exint_static
                                           Threads::Threads m)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endforeach()
