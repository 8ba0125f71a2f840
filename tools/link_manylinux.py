"""A linker launcher for CMake: link_manylinux.py COMPILER ARGUMENT...

Zig links the compiler's objects against glibc 2.28, whatever this system has. A symbol that is newer is an error.
"""

import os
import platform
import sys

if __name__ == "__main__":
    target = f"{platform.machine()}-linux-gnu.2.28"
    flags = ["-target", target, "-s"] if "-shared" in sys.argv else ["-target", target, "-s", "-pie"]
    os.execv(sys.executable, [sys.executable, "-m", "ziglang", "cc", *flags, *sys.argv[2:]])
