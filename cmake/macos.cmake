# A toolchain for macOS on Apple silicon, from Linux: clang and lld, with the headers and the list of the system's
# symbols that Zig distributes. -DEXINT_ZIG is Zig's folder. It shows that exint compiles and links; nothing is run.

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_SYSTEM_VERSION 21) # macOS 12
set(CMAKE_C_COMPILER clang)
set(CMAKE_C_COMPILER_TARGET arm64-apple-macos12)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES EXINT_ZIG)
find_program(CMAKE_INSTALL_NAME_TOOL NAMES llvm-install-name-tool llvm-install-name-tool-14 REQUIRED)

# As much of an SDK as exint needs. On macOS, libm, libpthread and libdl are other names for libSystem.
set(sdk ${CMAKE_BINARY_DIR}/sdk)
file(MAKE_DIRECTORY ${sdk}/usr/lib)
file(CREATE_LINK ${EXINT_ZIG}/lib/libc/include/any-macos-any ${sdk}/usr/include SYMBOLIC)
foreach(name System m pthread dl)
  file(CREATE_LINK ${EXINT_ZIG}/lib/libc/darwin/libSystem.tbd ${sdk}/usr/lib/lib${name}.tbd SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT ${sdk}/usr/lib/libiconv.tbd CONTENT "--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: /usr/lib/libiconv.2.dylib
exports:
  - targets: [ arm64-macos ]
    symbols: [ _iconv, _iconv_close, _iconv_open ]
...
")

set(CMAKE_OSX_SYSROOT ${sdk})
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()
set(CMAKE_FIND_ROOT_PATH ${sdk})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
