/* The version, and how calls fail. The library never prints, exits or aborts. */
#ifndef EXINT_STATUS_H
#define EXINT_STATUS_H

#define EXINT_VERSION "0.1.0"

/* A DLL's exports are listed when it is linked, so that one declaration serves it and the static library. */
#if defined(_WIN32) && defined(__cplusplus)
#define EXINT_API extern "C"
#elif defined(_WIN32)
#define EXINT_API extern
#elif defined(__cplusplus)
#define EXINT_API extern "C" __attribute__((visibility("default")))
#else
#define EXINT_API extern __attribute__((visibility("default")))
#endif

typedef enum {
    EXINT_OK,
    EXINT_INVALID,     /* an argument or a file is wrong */
    EXINT_WRONG_TYPE,  /* a tensor has the wrong element type */
    EXINT_UNSUPPORTED, /* valid, but not something that exint does */
    EXINT_LIMIT,       /* past one of exint's limits, or the context's memory cap */
    EXINT_NO_MEMORY,
    EXINT_IO,
    EXINT_CANCELLED, /* the context's progress callback asked to stop */
    EXINT_DEVICE_ERROR
} exint_status;

/* One line of UTF-8 that names the cause. */
typedef struct {
    char message[1024];
} exint_error;

/* The version of the library in use, which may be later than EXINT_VERSION. */
EXINT_API const char *exint_version(void);

#endif
