/*
 * The folder of `-o`. It is built aside and put in place whole, so that a reader never sees half a
 * result and a failure never harms an earlier one.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Checks that the path is free, an empty folder, or an earlier result and nothing more. */
bool result_folder_check(const char *path, struct error *error);
/* Whether the folder is there and has a result in it. */
bool result_folder_is_taken(const char *path);
/* Whether replacing the folder would remove this file. */
bool result_folder_holds(const char *path, const char *file);

struct result_folder *result_folder_open(const char *path, struct error *error);
/* Where the files go until the folder is put in place. */
const char *result_folder_draft(const struct result_folder *folder);
/* Makes runs/NUMBER and returns its path, which the caller frees; or NULL. */
char *result_folder_add_run(struct result_folder *folder, size_t number, struct error *error);
/* Puts the folder at `path`: the one that it was opened for, or a neighbour of that. */
bool result_folder_commit(struct result_folder *folder, const char *path, struct error *error);
/* Removes whatever was not put in place. */
void result_folder_close(struct result_folder *folder);

/* A new file in a folder of the draft. Finishing closes it, and tells whether all was written. */
FILE *result_file_create(const char *folder, const char *name, struct error *error);
bool result_file_finish(FILE *file, const char *name, struct error *error);
