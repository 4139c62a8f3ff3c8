# A toolchain file: builds for 64-bit Arm against the libraries of `scripts/tools.sh arm`, and runs tests under qemu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

# CMake reads this file again whenever a source is added, perhaps without the variable.
set(NILAS_TOOLS $ENV{NILAS_TOOLS} CACHE PATH "Where scripts/tools.sh put its tools")
set(CMAKE_SYSROOT ${NILAS_TOOLS}/arm)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

# The plainest processor, which is also the quickest to emulate: later ones sign every return address.
set(CMAKE_CROSSCOMPILING_EMULATOR ${NILAS_TOOLS}/bin/qemu-aarch64 -cpu cortex-a53 -L ${CMAKE_SYSROOT})
