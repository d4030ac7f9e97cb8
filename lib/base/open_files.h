/* The process's limit on open files. */
#pragma once

/* Raises it as far as this user may. The usual soft limit is only 1,024. */
void open_files_allow_many(void);
