# exint._native, on the stable ABI. A wheel installs it, and the command line; any other build puts it in
# python/exint, ready to import.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
file(GLOB python_sources CONFIGURE_DEPENDS python/native/*.c)
Python_add_library(exint_python MODULE ${python_sources})
target_compile_definitions(exint_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_link_libraries(exint_python PRIVATE exint_static)
set_target_properties(exint_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so)
if(NOT APPLE)
  target_link_options(exint_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(SKBUILD)
  install(TARGETS exint_python LIBRARY DESTINATION exint COMPONENT python)
  install(TARGETS exint_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  set(EXINT_PACKAGE ${PROJECT_SOURCE_DIR}/python/exint CACHE PATH "The folder that gets the Python extension")
  set_target_properties(exint_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${EXINT_PACKAGE})
endif()
