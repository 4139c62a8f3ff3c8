/* Writing manifests and manifest lists, in the format version of the table. Private to iceberg/. */
#ifndef NL_ICEBERG_MANIFEST_WRITE_H
#define NL_ICEBERG_MANIFEST_WRITE_H

#include "iceberg/manifest/manifest.h"
#include "io/writes.h"

/* Writes entries of one spec and one content into as many manifests as they need.
 * Set the first group of members and zero the rest. */
typedef struct nl_manifest_writer {
    const nl_metadata *metadata;
    nl_writes *writes;
    nl_manifest_list *list; /* Each finished manifest is appended here. */
    const nl_spec *spec;
    bool has_deletes;
    int64_t snapshot_id;
    int64_t sequence_number;
    nl_puts *puts; /* Where its files may wait; NULL writes each at once. */

    nl_manifest manifest; /* The one being written. */
    nl_buf records;
    size_t record_count;
    struct nl_partition_range *ranges;
} nl_manifest_writer;

/* One whose manifests can take the place of `old` in its list. */
static inline nl_manifest_writer nl_manifest_rewriter(const nl_metadata *metadata, nl_writes *writes,
                                                      nl_manifest_list *list, const nl_manifest *old)
{
    return (nl_manifest_writer){metadata,
                                writes,
                                list,
                                nl_metadata_spec(metadata, old->spec_id),
                                old->has_deletes,
                                old->snapshot_id,
                                old->sequence_number};
}

/* Writes `file` with its status, snapshot id and sequence numbers as they are. */
nilas_status nl_manifest_writer_add(nl_manifest_writer *writer, const nl_data_file *file, nilas_error *err);
nilas_status nl_manifest_writer_flush(nl_manifest_writer *writer, nilas_error *err);
void nl_manifest_writer_free(nl_manifest_writer *writer);

/* Writes the list of `snapshot`, which is described by its ids, sequence number and first row id. The path
 * goes into the list's arena. */
nilas_status nl_manifest_list_write(const nl_metadata *metadata, const nl_snapshot *snapshot,
                                    nl_manifest_list *list, nl_writes *writes, nl_puts *puts,
                                    const char **out_path, nilas_error *err);

#endif
