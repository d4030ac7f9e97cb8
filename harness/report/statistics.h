/* What a few seeds can say: their mean and spread, and whether a difference is more than chance. */
#pragma once

#include <stddef.h>

/* All zeros is an empty sample. */
struct sample {
    size_t count;
    double mean;
    double min;
    double max;
    double squares; /* the sum of squared distances from the mean */
};

void sample_add(struct sample *sample, double value);
/* The sample standard deviation; 0 for fewer than two values. */
double sample_deviation(const struct sample *sample);
/*
 * Student's two-sided t-test: the chance of a mean at least this far from 0 if the true mean is 0.
 * On differences between runs with the same seed it is the paired test. It needs two values.
 */
double sample_p_value(const struct sample *differences);
/*
 * The Benjamini-Hochberg procedure: the largest of these p-values that is significant when at most
 * `rate` of the significant ones may be expected to be chance; -1 if none is. It sorts them.
 */
double false_discovery_limit(double *p_values, size_t count, double rate);
