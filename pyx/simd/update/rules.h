/* The update rules, written once. update.c includes this for vectors of floats and for doubles,
 * after defining VALUE, SCALAR, LANES, and TYPED(name) with its load, store, root and sign. */

struct TYPED(constants) {
    SCALAR rate, scale, decay, momentum, momentum2, delta;
};

/* The step for gradient g. h and s are the first and second history. */
INLINE VALUE TYPED(step)(enum rule rule, const struct TYPED(constants) *k, VALUE g, VALUE *h,
                         VALUE *s)
{
    const SCALAR m = k->momentum, m2 = k->momentum2;
    const VALUE old = *h;
    switch (rule) {
    case SGD:
        return *h = m * old + k->rate * g;
    case NESTEROV:
        *h = m * old + k->rate * g;
        return (1 + m) * *h - m * old;
    case ADAGRAD:
        *h = old + g * g;
        return k->rate * g / (TYPED(root)(*h) + k->delta);
    case RMSPROP: /* momentum2 is rms_decay. */
        *h = m2 * old + (1 - m2) * g * g;
        return k->rate * g / (TYPED(root)(*h) + k->delta);
    case ADADELTA:
        *h = m * old + (1 - m) * g * g;
        g *= TYPED(root)((*s + k->delta) / (*h + k->delta));
        *s = m * *s + (1 - m) * g * g;
        return k->rate * g;
    default: /* Adam, whose bias correction is part of the rate. */
        *h = m * old + (1 - m) * g;
        *s = m2 * *s + (1 - m2) * g * g;
        return k->rate * *h / (TYPED(root)(*s) + k->delta);
    }
}

INLINE void TYPED(update_with)(enum rule rule, const struct update_job *job, int64_t task)
{
    const struct piece piece = job->pieces[task];
    const struct factors *f = job->factors;
    const struct TYPED(constants) k = {
        f->rate * piece.lr_mult, f->gradient_scale, f->weight_decay * piece.decay_mult,
        f->momentum,             f->momentum2,      f->delta,
    };
    SCALAR *weights = piece.weights, *diff = piece.diff;
    SCALAR *first = piece.history, *second = piece.second_history;
    const int l1 = job->l1, has_second = rule == ADADELTA || rule == ADAM;

    for (int64_t i = 0; i < piece.count; i += LANES) {
        const int64_t left = piece.count - i;
        VALUE w = TYPED(load)(weights + i, left), h = TYPED(load)(first + i, left);
        VALUE s = has_second ? TYPED(load)(second + i, left) : h;
        VALUE g = k.scale * TYPED(load)(diff + i, left) + k.decay * (l1 ? TYPED(sign)(w) : w);
        VALUE u = TYPED(step)(rule, &k, g, &h, &s);
        TYPED(store)(first + i, h, left);
        if (has_second)
            TYPED(store)(second + i, s, left);
        TYPED(store)(diff + i, u, left);
        TYPED(store)(weights + i, w - u, left);
    }
}

/* A constant rule gives each its own loop. */
static void TYPED(update)(const void *shared, int64_t task, void *scratch)
{
    (void)scratch;
    const struct update_job *job = shared;
    UNROLL for (enum rule rule = SGD; rule <= ADAM; rule++)
        if (rule == job->rule)
            TYPED(update_with)(rule, job, task);
}

static void TYPED(squares)(const void *shared, int64_t task, void *scratch)
{
    (void)scratch;
    enum { CHAINS = 8 };
    const struct squares_job *job = shared;
    const SCALAR *diff = job->pieces[task].diff;
    const int64_t count = job->pieces[task].count;
    double sums[CHAINS] = {0}, total = 0;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
        UNROLL for (int c = 0; c < CHAINS; c++) sums[c] += (double)diff[i + c] * diff[i + c];
    for (; i < count; i++)
        total += (double)diff[i] * diff[i];
    UNROLL for (int c = 0; c < CHAINS; c++) total += sums[c];
    job->sums[task] = total;
}

#undef VALUE
#undef SCALAR
#undef LANES
#undef TYPED
