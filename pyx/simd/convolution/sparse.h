/* The direct convolution of a table's pixels, leaving out the inputs that are zero.
 *
 * After a ReLU half of them are, or more. The other terms are added in the order of panel.h's, so
 * the sums are the same, and each task can choose between the two by what its own pixels hold. */
#ifndef CAFFELITE_SPARSE_H
#define CAFFELITE_SPARSE_H

#include "simd/convolution/panel.h"

/* A strip is the neighbouring panels whose sums for one pixel fill eight registers. */
enum { STRIP_VECTORS = 8, STRIP_PANELS = STRIP_VECTORS / PANEL_VECTORS };

/* Each run of the table is cut into blocks of up to 64 inputs. */
struct nonzeros {
    int64_t blocks;
    uint64_t *masks; /* [block][pixel]: a bit per input that is not zero. */
    float *sums;     /* [pixel]: a strip's sums over the blocks so far. */
};

/* The scratch that so many pixels need; 0 if the job's sizes cannot gain by skipping. */
size_t KERNEL(nonzero_bytes)(const struct correlation *c, int64_t pixels);

/* The result has no blocks if too few of the inputs are zero. */
struct nonzeros KERNEL(find_nonzeros)(const struct forward_job *job, const struct table *table,
                                      void *scratch);

/* Meanwhile it prefetches the table's next pixels from `next_input` on or, if that is 0, weights. */
void KERNEL(convolve_nonzeros)(const struct forward_job *job, const struct table *table,
                               const struct nonzeros *nonzeros, struct range panels,
                               uintptr_t next_input);

#endif
