# Defines exint::exint, the shared library, and exint::exint_static.

include(CMakeFindDependencyMacro)
if(NOT WIN32)
  find_dependency(Threads)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/exintTargets.cmake")
