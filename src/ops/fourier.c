#include "ops/fourier.h"

#include "base/size.h"
#include "base/tasks.h"

#include <string.h>

typedef struct {
    const exint_fourier *fourier;
    const exint_complex *table;
    const double *window;
    const void *x;
    void *y;
    char *scratch;
    size_t tasks;
} fourier_job;

static size_t task_count(const exint_context *context, const exint_fourier *f) {
    enum { CYCLES_A_SAMPLE = 40 };
    size_t signals = f->outer * f->inner;
    return exint_task_count(context->threads, (double)signals * (double)f->fft.padded * CYCLES_A_SAMPLE, signals);
}

static size_t work_bytes(const exint_fourier *f) {
    return exint_round_up(f->fft.work_count * sizeof(exint_complex), EXINT_CACHE_LINE);
}

size_t exint_fourier_scratch_bytes(const exint_context *context, const exint_fourier *fourier) {
    return exint_checked_mul(task_count(context, fourier) > 1 ? context->threads : 1, work_bytes(fourier));
}

static size_t start_of(const exint_fourier *f, const exint_signals *signals, size_t signal) {
    return signal / f->inner * signals->outer + signal % f->inner * signals->inner;
}

static double load(const fourier_job *j, size_t at) {
    return j->fourier->is_float64 ? ((const double *)j->x)[at] : ((const float *)j->x)[at];
}

static void store(const fourier_job *j, size_t at, double number) {
    if (j->fourier->is_float64)
        ((double *)j->y)[at] = number;
    else
        ((float *)j->y)[at] = (float)number;
}

static void read_signal(const fourier_job *j, size_t signal, exint_complex *to) {
    const exint_fourier *f = j->fourier;
    size_t n = f->fft.length, count = exint_min(f->x.count, n), at = start_of(f, &f->x, signal);
    for (size_t i = 0; i < count; i++, at += f->x.sample) {
        double factor = j->window ? j->window[i] : 1;
        to[i] =
            (exint_complex){.real = load(j, at) * factor, .imaginary = f->x.is_complex ? load(j, at + 1) * factor : 0};
    }
    memset(to + count, 0, (n - count) * sizeof *to);
    if (f->y.is_complex) return;
    for (size_t i = 1; i < n - i; i++) to[n - i] = (exint_complex){.real = to[i].real, .imaginary = -to[i].imaginary};
}

/* The inverse transform is the forward one read backwards, over the length. */
static void write_spectrum(const fourier_job *j, size_t signal, const exint_complex *bins) {
    const exint_fourier *f = j->fourier;
    size_t n = f->fft.length, at = start_of(f, &f->y, signal);
    double factor = f->is_inverse ? 1 / (double)n : 1;
    for (size_t k = 0; k < f->y.count; k++, at += f->y.sample) {
        exint_complex bin = bins[f->is_inverse && k ? n - k : k];
        /* Rounding errors here would flip a negative bin's phase between pi and -pi. */
        bool is_real = !f->x.is_complex && (k == 0 || 2 * k == n);
        store(j, at, bin.real * factor);
        if (f->y.is_complex) store(j, at + 1, is_real ? 0 : bin.imaginary * factor);
    }
}

static void transform_share(const void *job, size_t task, size_t thread) {
    const fourier_job *j = job;
    const exint_fourier *f = j->fourier;
    exint_complex *work = (void *)(j->scratch + thread * work_bytes(f));
    size_t signals = f->outer * f->inner, end = exint_share_start(signals, j->tasks, task + 1);
    for (size_t signal = exint_share_start(signals, j->tasks, task); signal < end; signal++) {
        read_signal(j, signal, work);
        write_spectrum(j, signal, exint_fft_run(&f->fft, j->table, work));
    }
}

void exint_transform(const exint_context *context, const exint_fourier *fourier, const exint_complex *table,
                     const double *window, const void *x, void *y, void *scratch) {
    fourier_job job = {.fourier = fourier,
                       .table = table,
                       .window = window,
                       .x = x,
                       .y = y,
                       .scratch = scratch,
                       .tasks = task_count(context, fourier)};
    if (job.tasks == 1)
        transform_share(&job, 0, 0);
    else
        exint_pool_run(context->pool, transform_share, &job, job.tasks);
}
