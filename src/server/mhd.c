#include "server/mhd.h"

#include <dlfcn.h>

#include "base/library.h"

#define ADVICE "serve needs libmicrohttpd 0.9.74 or later (apt install libmicrohttpd12)"

nilas_status nl_mhd_load(nl_mhd *out, nilas_error *err)
{
    void *library = nl_library_open("libmicrohttpd.so.12");
    if (!library) return nl_fail(err, NILAS_UNSUPPORTED, ADVICE ": %s", dlerror());
#define LOAD(name)                                                   \
    out->name = (__typeof__(out->name))dlsym(library, "MHD_" #name); \
    if (!out->name) return nl_fail(err, NILAS_UNSUPPORTED, ADVICE ": %s", dlerror());
    NL_MHD_FUNCTIONS(LOAD)
#undef LOAD
    return NILAS_OK;
}
