/* nilas: an embedded Apache Iceberg engine. */
#ifndef NILAS_H
#define NILAS_H

#include "nilas/arrow.h"
#include "nilas/status.h"

#define NILAS_VERSION "0.1.0"
#define NILAS_API __attribute__((visibility("default")))

NILAS_API const char *nilas_version(void);

#endif
