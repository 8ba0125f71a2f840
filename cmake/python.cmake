# exint._native, on the stable ABI. A wheel installs it, and the command line; any other build puts it in
# python/exint, ready to import.

file(GLOB python_sources CONFIGURE_DEPENDS python/native/*.c)
add_library(exint_python MODULE ${python_sources})
target_compile_definitions(exint_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_link_libraries(exint_python PRIVATE exint_static)
set_target_properties(exint_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so)

# A cross build cannot ask the other system's interpreter, and is given this folder.
if(NOT EXINT_PYTHON_HEADERS)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  set(EXINT_PYTHON_HEADERS ${Python_INCLUDE_DIRS})
endif()
target_include_directories(exint_python SYSTEM PRIVATE ${EXINT_PYTHON_HEADERS})
target_include_directories(exint_python PRIVATE src)

# Each exports only its entry point. On Windows it is linked with python3.dll; elsewhere the interpreter has the symbols.
if(WIN32)
  set_target_properties(exint_python PROPERTIES SUFFIX .pyd)
  target_compile_definitions(exint_python PRIVATE MS_WIN64) # which Python's headers define only for MSVC
  target_link_libraries(exint_python PRIVATE ${EXINT_PYTHON_HEADERS}/../libs/python3.lib)
elseif(APPLE)
  target_link_options(exint_python PRIVATE LINKER:-undefined,dynamic_lookup LINKER:-exported_symbol,_PyInit__native)
else()
  file(CONFIGURE OUTPUT python.map CONTENT "{ global: PyInit__native; local: *; };\n")
  target_link_options(exint_python PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/python.map)
endif()

if(SKBUILD)
  install(TARGETS exint_python LIBRARY DESTINATION exint COMPONENT python)
  install(TARGETS exint_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  foreach(pattern ${EXINT_BUNDLED_LICENCES})
    file(GLOB licences ${pattern})
    if(NOT licences)
      message(FATAL_ERROR "No licence matches ${pattern}, so its library cannot go into the wheel")
    endif()
    list(GET licences 0 licence)
    get_filename_component(library ${licence} DIRECTORY)
    get_filename_component(library ${library} NAME)
    file(REAL_PATH ${licence} licence)
    install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${library} COMPONENT python)
  endforeach()
else()
  set(EXINT_PACKAGE ${PROJECT_SOURCE_DIR}/python/exint CACHE PATH "The folder that gets the Python extension")
  set_target_properties(exint_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${EXINT_PACKAGE})
endif()
