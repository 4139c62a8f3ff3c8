/* Table properties of our own that a merge must understand, since they hold field ids. */
#ifndef NL_ICEBERG_SPEC_OWN_PROPERTIES_H
#define NL_ICEBERG_SPEC_OWN_PROPERTIES_H

/* The key, as field ids joined by commas. Without it, the identifier fields are the key. */
#define NL_KEY_PROPERTY "nilas.key"
/* The columns that order a key's changes, in the same form. */
#define NL_SEQUENCE_PROPERTY "nilas.sequence"
/* The fields of an event that --sequence named. */
#define NL_EVENT_SEQUENCE_PROPERTY "nilas.event-sequence"
/* The `snapshot_lsn` of formats/envelope/events.h, unless that is 0. */
#define NL_EVENT_SNAPSHOT_PROPERTY "nilas.event-snapshot-lsn"
/* See iceberg/sequence/deleted_keys.h. */
#define NL_DELETED_KEYS_PROPERTY "nilas.deleted-keys"
/* With a field id after it: that column of whole numbers lives on, with its values, in a new one of its name
 * whose type has fractions. */
#define NL_RETYPED_PROPERTY "nilas.retyped."
/* The same for a column that had no value, and gave way to one of any type. */
#define NL_REPLACED_PROPERTY "nilas.replaced."
/* With a field id after it, the table property that says: this is a string only for want of a value. A string
 * that the user declared must not turn into numbers, which would cost later codes their leading zeros. */
#define NL_UNTYPED_PROPERTY "nilas.untyped."

#endif
