/* The files of this folder as strings, which embed.cmake makes at build time. */
#pragma once

extern const char page_head[];
extern const char page_style[];
extern const char page_body[];
extern const char page_script[];
