/*
 * Unpacks a stream of gzip, zstd, xz, bzip2 or lz4. The stream may have several members, and each
 * one's checksum is checked. A decompressor belongs to one thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COMPRESSION_MAGIC_BYTES 4

/* Why a stream ended early. All zeros is a stream that has not. */
struct stream_fault {
    bool cut;          /* compressed data stopped before its end mark */
    char failure[256]; /* any other cause, as a sentence */
};

/* Reads up to `size` bytes. It returns 0 only at the end. */
typedef size_t stream_read(void *context, void *out, size_t size);

/* NULL if the magic is of no compression format. The context and the fault must outlive it. */
struct decompressor *decompressor_open(const uint8_t magic[COMPRESSION_MAGIC_BYTES],
                                       stream_read *read_packed, void *context,
                                       struct stream_fault *fault);
/* Its context is the decompressor. */
stream_read decompressor_read;
void decompressor_close(struct decompressor *decompressor);
