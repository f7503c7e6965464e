#include "simd/update/update.h"

#include "simd/vector.h"

INLINE vec load_floats(const float *from, int64_t left) { return vec_load_upto(from, left); }
INLINE void store_floats(float *to, vec v, int64_t left) { vec_store_upto(to, v, left); }
INLINE vec root_floats(vec v) { return vec_sqrt(v); }
INLINE vec sign_floats(vec v)
{
    return vec_keep(v > 0, vec_splat(1)) - vec_keep(v < 0, vec_splat(1));
}

#define VALUE vec
#define SCALAR float
#define LANES VEC_LANES
#define TYPED(name) name##_floats
#include "simd/update/rules.h"

INLINE double load_doubles(const double *from, int64_t left) { return (void)left, *from; }
INLINE void store_doubles(double *to, double x, int64_t left) { (void)left, *to = x; }
INLINE double root_doubles(double x) { return __builtin_sqrt(x); }
INLINE double sign_doubles(double x) { return (x > 0) - (x < 0); }

#define VALUE double
#define SCALAR double
#define LANES 1
#define TYPED(name) name##_doubles
#include "simd/update/rules.h"

int KERNEL(apply_update)(const struct update_job *job)
{
    return parallel_for(job->is_double ? update_doubles : update_floats, job, job->piece_count, 0);
}

int KERNEL(sum_squares)(const struct squares_job *job)
{
    return parallel_for(job->is_double ? squares_doubles : squares_floats, job, job->piece_count, 0);
}
