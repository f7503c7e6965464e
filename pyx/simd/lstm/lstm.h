/* An LSTM's loop over time: T steps of N streams of H units. All arrays are dense; none overlap.
 *
 * The gates are in the order i, f, o, g. The products with the input are the caller's, since those
 * of all steps make one large matrix product. */
#ifndef CAFFELITE_LSTM_H
#define CAFFELITE_LSTM_H

#include "simd/kernel.h"

enum { GATES = 4, PACKED_UNITS = 64 /* H is padded to a multiple of this, at most. */ };

struct lstm_job {
    int64_t steps, streams, width;
    const float *weights; /* W_h, (4H, H). Only packing reads it. */
    float *packed;        /* 4H times the padded H floats, which start as zeros. */
    const float *cont;    /* (T, N) */
    float *z;             /* (T, N, 4H): the gates' inputs. */
    float *states;        /* (T + 1, 2, N, H): h and c, beginning with those before step 0. */

    const float *constant; /* Forward, (N, 4H) or NULL: a term of every step's z. */

    /* Backward only. */
    const float *dy; /* (T, N, H) */
    float *diff;     /* (2, N, H): that of the last state, replaced by that of the first. */
    float *dz;       /* (T, N, 4H), limited to +-`limit`. */
    float *fed_back; /* (T, N, H): cont * the previous h, which is what W_h multiplied. */
    float limit;
};

/* Adds `constant` and W_h (cont * h) to z, and fills in all states after the first. */
DECLARE_KERNEL(int, lstm_forward, (const struct lstm_job *job));
DECLARE_KERNEL(int, pack_for_forward, (const struct lstm_job *job));

/* Reads the z and the states that forward left. Overwrites dz and fed_back. */
DECLARE_KERNEL(int, lstm_backward, (const struct lstm_job *job));
DECLARE_KERNEL(int, pack_for_backward, (const struct lstm_job *job));

#endif
