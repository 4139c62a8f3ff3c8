/* The files of src/server/assets, which the build puts inside the binary. */
#ifndef NL_SERVER_ASSETS_H
#define NL_SERVER_ASSETS_H

#include <stddef.h>

typedef struct nl_asset {
    const char *name;
    const unsigned char *data;
    size_t size;
} nl_asset;

/* Ends with a NULL name. */
extern const nl_asset nl_assets[];

#endif
