/* A comparison as one HTML page, with inline SVG and no script. Coordinates are whole numbers, as the locale may have
 * another decimal point than SVG's. */
#include "base/size.h"
#include "quantizer/comparison.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CHART_WIDTH = 1100, CHART_HEIGHT = 220, BARS = 100, BAR_WIDTH = 3, BAR_HEIGHT = 64, MARKED_LAYERS = 3 };

/* Without `text`, it only counts. */
typedef struct {
    char *text;
    size_t length, size;
} page;

EXINT_PRINTF(2) static void put(page *to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t room = to->text && to->length < to->size ? to->size - to->length : 0;
    to->length += (size_t)vsnprintf(room ? to->text + to->length : NULL, room, format, arguments);
    va_end(arguments);
}

static void put_name(page *to, const char *name) {
    exint_error clean; /* a message has no control characters, and is UTF-8 */
    exint_set_message(&clean, "%s", name);
    for (const char *at = clean.message; *at; at++) put(to, strchr("&<>\"'", *at) ? "&#%d;" : "%c", *at);
}

static void put_decibels(page *to, double sqnr) {
    if (isfinite(sqnr))
        put(to, "%.1f dB", sqnr);
    else
        put(to, "%s", sqnr > 0 ? "exact" : isnan(sqnr) ? "none" : "all noise");
}

static const char head[] =
    "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
    "<title>exint compare</title><style>"
    ":root{color-scheme:light dark;--own:#d9730d;--total:#3b7dd8;--bad:#d93636;--line:#8884}"
    "body{font:15px/1.4 system-ui,sans-serif;max-width:1180px;margin:24px auto;padding:0 16px}"
    "h1{font-size:22px;margin:0}h2{font-size:17px;margin:24px 0 2px}h3{font-size:14px;margin:0}"
    "h1,h3{overflow-wrap:anywhere}p{margin:2px 0 8px}p,small,dt{opacity:.75}small{font-weight:400}"
    "dl{display:flex;flex-wrap:wrap;gap:4px 24px;margin:6px 0}dt{font-size:12px}dd{margin:0;font-weight:600}"
    "body>dl dd{font-size:22px}svg{width:100%;overflow:visible}text{font-size:12px;fill:currentColor;opacity:.75}"
    "main{display:grid;grid-template-columns:repeat(auto-fill,minmax(260px,1fr));gap:12px}"
    "section{border:1px solid var(--line);border-radius:6px;padding:10px 12px}:target{outline:2px solid var(--own)}"
    "path{fill:var(--total)}rect{fill:var(--line)}line{stroke:var(--line)}.bad{fill:var(--bad)}"
    "polyline{fill:none;stroke:var(--total);stroke-width:2}circle{fill:var(--own)}"
    "</style>\n";

static void put_summary(page *to, const exint_compare_report *report, const char *original, const char *quantized) {
    put(to, "%s<h1>", head);
    put_name(to, quantized);
    put(to, " <small>against ");
    put_name(to, original);
    put(to, "</small></h1><dl><div><dt>output SQNR<dd>");
    put_decibels(to, report->sqnr);
    if (!isnan(report->top1_agreement))
        put(to, "</div><div><dt>top-1 agreement<dd>%.1f%%", 100 * report->top1_agreement);
    put(to, "</div><div><dt>samples<dd>%zu</div><div><dt>layers<dd>%zu</div>", report->samples, report->layers);
    if (report->unmatched_tensors)
        put(to, "<div><dt>tensors without a float twin<dd>%zu</div>", report->unmatched_tensors);
    put(to, "</dl>\n");
}

typedef struct {
    double bottom, top; /* in decibels */
    size_t layers;
} axes;

static int x_of(axes a, const exint_layer_error *layer) {
    return (int)(CHART_WIDTH * ((double)layer->position + 0.5) / (double)a.layers);
}

static int y_of(axes a, double sqnr) {
    return (int)(CHART_HEIGHT * (a.top - fmin(fmax(sqnr, a.bottom), a.top)) / (a.top - a.bottom));
}

static void put_chart(page *to, const exint_pairing *p) {
    axes a = {.bottom = 0, .top = 40, .layers = p->report.layers};
    for (size_t i = 0; i < a.layers; i++) {
        const exint_layer_error *layer = &p->ranked[i]->result;
        a.bottom = fmax(fmin(a.bottom, 10 * floor(fmin(layer->own_sqnr, layer->total_sqnr) / 10)), -40);
        if (isfinite(layer->own_sqnr)) a.top = fmin(fmax(a.top, 10 * ceil(layer->own_sqnr / 10)), 100);
    }
    put(to,
        "<h2>Error along the network</h2><p>Signal over noise; higher is better. <b style=color:var(--own)>Dots</b> are each"
        " layer's own error, given the float model's inputs. The <b style=color:var(--total)>line</b> is the error so far.</p>"
        "<svg viewBox='-48 -8 %d %d' role=img aria-label='SQNR by layer'>",
        CHART_WIDTH + 48, CHART_HEIGHT + 30);
    for (int level = (int)a.bottom; level <= (int)a.top; level += 10) {
        int y = y_of(a, level);
        put(to, "<line y1=%d x2=%d y2=%d /><text x=-6 y=%d text-anchor=end>%d dB</text>", y, CHART_WIDTH, y, y + 4,
            level);
    }
    put(to, "<text y=%d>input</text><text x=%d y=%d text-anchor=end>output</text><polyline points='", CHART_HEIGHT + 18,
        CHART_WIDTH, CHART_HEIGHT + 18);
    for (const exint_cut *cut = p->cuts; cut < p->cuts + p->cut_count; cut++)
        if (cut->result.tensor) put(to, "%d,%d ", x_of(a, &cut->result), y_of(a, cut->result.total_sqnr));
    put(to, "'/>\n");
    for (size_t i = 0; i < a.layers; i++) {
        const exint_layer_error *layer = &p->ranked[i]->result;
        int x = x_of(a, layer), y = y_of(a, layer->own_sqnr);
        put(to, "<a href=#layer%zu><circle cx=%d cy=%d r=4 /><title>", i + 1, x, y);
        put_name(to, layer->name);
        put(to, ": ");
        put_decibels(to, layer->own_sqnr);
        put(to, "</title>");
        if (i < MARKED_LAYERS) put(to, "<text x=%d y=%d text-anchor=middle>%zu</text>", x, y - 8, i + 1);
        put(to, "</a>\n");
    }
    put(to, "</svg>");
}

/* Heights are logarithms, so that the tails show. */
static void put_histogram(page *to, const exint_cut *cut) {
    const exint_layer_error *layer = &cut->result;
    double left = fminf(layer->min, layer->low), right = fmaxf(layer->max, layer->high);
    double per_unit = BARS / fmax(right - left, 1e-30), bars[BARS] = {0}, tallest = 1;
    for (int side = 0; side < 2; side++)
        for (size_t bin = 0; bin < EXINT_BINS; bin++) {
            double value = (side ? -1 : 1) * exint_bin_centre(cut->histogram, bin);
            double *bar = &bars[(int)fmin(fmax((value - left) * per_unit, 0), BARS - 1)];
            tallest = fmax(tallest, *bar += (double)cut->histogram->bins[side][bin]);
        }
    put(to, "<svg viewBox='0 0 %d %d' role=img aria-label=histogram>", BARS * BAR_WIDTH, BAR_HEIGHT + 16);
    double first = (layer->low - left) * per_unit, last = (layer->high - left) * per_unit;
    if (isfinite(last - first))
        put(to, "<rect x=%d width=%d height=%d />", (int)(first * BAR_WIDTH), (int)fmax((last - first) * BAR_WIDTH, 1),
            BAR_HEIGHT);
    for (int clipped = 0; clipped < 2; clipped++) {
        put(to, "<path%s d='", clipped ? " class=bad" : "");
        for (int i = 0; i < BARS; i++)
            if (bars[i] > 0 && clipped == (i + 0.5 < first || i + 0.5 > last))
                put(to, "M%d %dh%dV%dh-%dz", i * BAR_WIDTH, (int)(BAR_HEIGHT * (1 - log1p(bars[i]) / log1p(tallest))),
                    BAR_WIDTH, BAR_HEIGHT, BAR_WIDTH);
        put(to, "'/>");
    }
    put(to, "<text y=%d>%.3g</text><text x=%d y=%d text-anchor=end>%.3g</text></svg>", BAR_HEIGHT + 14, left,
        BARS * BAR_WIDTH, BAR_HEIGHT + 14, right);
}

static void put_layers(page *to, const exint_pairing *p) {
    put(to,
        "<h2>Layers, worst first</h2><p>The float model's values, with counts on a log scale. The shaded band is the range of"
        " the layer's codes, and <b style=color:var(--bad)>red</b> values are clipped. The spread is the"
        " widest channel's largest value over the median channel's.</p><main>\n");
    for (size_t i = 0; i < p->report.layers; i++) {
        const exint_layer_error *layer = &p->ranked[i]->result;
        put(to, "<section id=layer%zu><h3>%zu. ", i + 1, i + 1);
        put_name(to, layer->name);
        put(to, " <small>%s</small></h3><dl><div><dt>own<dd>", layer->op);
        put_decibels(to, layer->own_sqnr);
        put(to, "</div><div><dt>so far<dd>");
        put_decibels(to, layer->total_sqnr);
        if (!isnan(layer->low)) put(to, "</div><div><dt>clipped<dd>%.3f%%", 100 * layer->clipped);
        if (!isnan(layer->spread)) put(to, "</div><div><dt>spread<dd>%.1f", layer->spread);
        put(to, "</div></dl>");
        put_histogram(to, p->ranked[i]);
        put(to, "</section>\n");
    }
    put(to, "</main></html>\n");
}

exint_status exint_write_page(const exint_pairing *p, const char *original_name, const char *quantized_name,
                              const char *path, exint_error *error) {
    page to = {0};
    for (int pass = 0; pass < 2; pass++) {
        to = (page){.size = to.length + 1};
        if (pass) EXINT_TRY(exint_allocate(&p->context->heap, 1, to.size, (void *)&to.text, error));
        put_summary(&to, &p->report, original_name, quantized_name);
        put_chart(&to, p);
        put_layers(&to, p);
    }
    exint_status status = exint_file_write(
        p->context, path, &(exint_bytes){(uint8_t *)to.text, exint_min(to.length, to.size - 1)}, 1, error);
    exint_free(&p->context->heap, to.text);
    return status;
}
