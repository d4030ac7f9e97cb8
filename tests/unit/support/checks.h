/* cmocka, with the checks that it lacks. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define assert_close(got, wanted, allowance) \
    check_close((double)(got), (double)(wanted), (double)(allowance), __FILE__, __LINE__)

static inline void check_close(double got, double wanted, double allowance, const char *file,
                               int line)
{
    if (!(got >= wanted - allowance && got <= wanted + allowance))
        fail_msg("%s:%d: %.12g is not within %g of %.12g", file, line, got, allowance, wanted);
}
