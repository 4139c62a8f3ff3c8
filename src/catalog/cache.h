/* Table metadata that has been read. A metadata file never changes, so nothing here goes stale. */
#ifndef NL_CATALOG_CACHE_H
#define NL_CATALOG_CACHE_H

#include "catalog/handle.h"

/* Retains `metadata`, if there is room. */
void nl_metadata_cache_put(nl_catalog *catalog, const nl_metadata *metadata);
void nl_metadata_cache_free(struct nl_metadata_cache *cache);

#endif
