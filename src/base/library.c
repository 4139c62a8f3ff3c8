/* A wheel's libraries are renamed when they are bundled, so for each there is an empty library with a known
 * name, _libcurl.so for libcurl, that depends on it. dlsym() searches a handle's dependencies too. */
#include "base/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <unistd.h>

#include "base/str.h"

#define FLAGS (RTLD_LAZY | RTLD_LOCAL)

/* `folder` is a pattern, relative to the folder of the file `beside`. */
static void *open_bundled(const char *beside, const char *folder, const char *soname)
{
    const char *name = strrchr(beside, '/');
    if (!name) return NULL;
    nl_buf pattern = {0};
    for (; beside < name; beside++)
        nl_buf_printf(&pattern, "%s%c", strchr("*?[\\", *beside) ? "\\" : "", *beside);
    nl_buf_printf(&pattern, "/%s/_%.*s.so", folder, (int)strcspn(soname, "."), soname);
    glob_t found = {0};
    void *library =
        glob(nl_buf_cstr(&pattern), 0, NULL, &found) == 0 ? dlopen(found.gl_pathv[0], FLAGS) : NULL;
    globfree(&found);
    nl_buf_free(&pattern);
    return library;
}

void *nl_library_open(const char *soname)
{
    static const char in_this_object = 0;
    Dl_info object;
    char program[PATH_MAX] = "";
    void *library = dlopen(soname, FLAGS);
    if (!library && dladdr(&in_this_object, &object) && nl_ends_with(object.dli_fname, "/_nilas.so"))
        library = open_bundled(object.dli_fname, ".", soname);
    if (!library && readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        library = open_bundled(program, "../lib*/python3*/*-packages/nilas", soname);
    return library;
}
