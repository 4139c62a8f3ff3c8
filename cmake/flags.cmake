# Compiler and linker settings shared by every target.
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(include src)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 XXH_INLINE_ALL=)
add_compile_options(
    -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla -Wundef -Wpointer-arith
    -Wno-missing-field-initializers -ffunction-sections -fdata-sections
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
    "$<$<COMPILE_LANGUAGE:C>:-Werror=implicit-function-declaration;-Werror=int-conversion>"
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>"
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>"
    "$<$<C_COMPILER_ID:GNU>:-Wno-format-truncation;-fvect-cost-model=dynamic>")
# The same results everywhere: other processors may take `char` as unsigned, and round a * b + c only once.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-fsigned-char -ffp-contract=off)
endif()
add_link_options(LINKER:--as-needed LINKER:--gc-sections LINKER:-z,relro,-z,now)

# From the environment, so that it also reaches the builds that pip starts.
if(DEFINED ENV{NILAS_WERROR})
    set(NILAS_WERROR $ENV{NILAS_WERROR} CACHE BOOL "Treat warnings as errors" FORCE)
endif()
if(NILAS_WERROR)
    add_compile_options(-Werror)
endif()

if(NILAS_FUZZ)
    set(NILAS_SANITIZE ON)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# `instrument` is the flag that makes this a test build, and is empty in the build that is shipped.
if(NILAS_SANITIZE)
    set(instrument -fsanitize=address,undefined)
    add_compile_options(-fno-sanitize-recover=all)
elseif(NILAS_SANITIZE_THREADS)
    set(instrument -fsanitize=thread)
elseif(NILAS_COVERAGE)
    set(instrument --coverage)
    add_compile_options(-fprofile-update=atomic)
endif()

if(instrument)
    set(NILAS_STATIC_DEPS OFF)
    add_compile_definitions(NL_ASSERTIONS)
    add_compile_options(-O1 -g1 ${instrument} -fno-omit-frame-pointer)
    add_link_options(${instrument})
elseif(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O2 -g1 -fstack-protector-strong)
endif()
