# Defines exint::exint, the shared library, and exint::exint_static.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/exintTargets.cmake")
