/* The one way in for text files, however they were saved. */
#pragma once

#include "base/error.h"

/*
 * The whole file as UTF-8 with LF line ends and no BOM, from UTF-8, UTF-16 or Windows-1252.
 * A file of more than `max_bytes`, or one that is not text, is an error. The caller frees it.
 */
char *text_file_read(const char *path, size_t max_bytes, struct error *error);
