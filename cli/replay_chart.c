/* The miss-ratio curves of a replay, as SVG: size on a logarithmic axis, a line for each policy. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/replay.h"

enum {
    WIDTH = 760,
    HEIGHT = 440,
    LEFT = 72,
    RIGHT = 620,
    TOP = 64,
    BOTTOM = 380,
    INSET = 16,
    DIGIT_WIDTH = 8,
    MAX_TITLE_SIZE = 64
};

/* By policy. They stay apart for colour-blind readers, and in grey. */
static const struct {
    const char *colour, *dashes;
} styles[CLI_REPLAY_POLICIES] = {{"#0072b2", "none"},     {"#d55e00", "8 4"}, {"#009e73", "2 3"},
                                 {"#cc79a7", "12 3 2 3"}, {"#777777", "4 4"}, {"#e69f00", "16 4"}};

struct chart {
    FILE *file;
    const struct cli_replay *replay;
    double step; /* of the miss ratio, between grid lines */
    int steps;
};

static void choose_scale(struct chart *chart)
{
    double highest = 0;
    for (size_t i = 0; i < chart->replay->policy_count; i++)
        for (size_t j = 0; j < chart->replay->size_count; j++)
            highest = fmax(highest, cli_replay_ratio(chart->replay, i, j));
    chart->step = pow(10, floor(log10(highest)) - 1);
    for (int i = 0; highest / chart->step > 6; i++)
        chart->step *= i % 3 == 1 ? 2.5 : 2; /* 1, 2, 5, 10 */
    chart->steps = (int)ceil(highest / chart->step - 1e-9);
}

static double x_of(const struct chart *chart, size_t size)
{
    const uint64_t *sizes = chart->replay->sizes;
    double span = log((double)sizes[chart->replay->size_count - 1] / (double)sizes[0]);
    double part = span > 0 ? log((double)sizes[size] / (double)sizes[0]) / span : 0.5;
    return LEFT + INSET + part * (RIGHT - LEFT - 2 * INSET);
}

static double y_of(const struct chart *chart, double ratio)
{
    return BOTTOM - ratio / (chart->step * chart->steps) * (BOTTOM - TOP);
}

static void draw_title(const struct chart *chart)
{
    const char *name = basename(chart->replay->trace);
    if (strlen(name) > MAX_TITLE_SIZE || !base_is_printable(name, strlen(name)))
        name = "the trace";
    fprintf(chart->file, "<text x='%d' y='28' font-size='16' font-weight='bold'>Misses on ", LEFT);
    for (; *name; name++)
        fprintf(chart->file, strchr("<>&", *name) ? "&#%d;" : "%c", *name);
    fprintf(chart->file,
            "</text>\n<text x='%d' y='47' fill='#555'>%" PRIu64
            " requests, from an empty cache. Lower is better.</text>\n",
            LEFT, chart->replay->requests);
}

static void draw_axes(const struct chart *chart)
{
    FILE *file = chart->file;
    for (int i = 0; i <= chart->steps; i++) {
        double y = y_of(chart, i * chart->step);
        fprintf(file, "<path d='M%d %.1fH%d' stroke='%s'/>\n", LEFT, y, RIGHT, i ? "#ddd" : "#555");
        fprintf(file, "<text x='%d' y='%.1f' text-anchor='end'>%g%%</text>\n", LEFT - 8, y + 4,
                100 * i * chart->step);
    }
    double free_from = 0;
    for (size_t j = 0; j < chart->replay->size_count; j++) {
        char label[24];
        double x = x_of(chart, j);
        double half = snprintf(label, sizeof label, "%" PRIu64, chart->replay->sizes[j]) *
                      (double)DIGIT_WIDTH / 2;
        fprintf(file, "<path d='M%.1f %dv5' stroke='#555'/>\n", x, BOTTOM);
        if (x - half < free_from)
            continue;
        fprintf(file, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n", x, BOTTOM + 20,
                label);
        free_from = x + half + DIGIT_WIDTH;
    }
    fprintf(file,
            "<text x='%d' y='%d' text-anchor='middle'>Max entries (logarithmic)</text>\n"
            "<text transform='translate(18 %d) rotate(-90)' text-anchor='middle'>"
            "Miss ratio</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 44, (TOP + BOTTOM) / 2);
}

static void draw_curve(const struct chart *chart, size_t i)
{
    FILE *file = chart->file;
    const struct cli_replay *replay = chart->replay;
    const struct cli_replay_policy *row = &replay->policies[i];
    const char *colour = styles[row->policy].colour;
    size_t legend_y = TOP + 8 + 24 * i;

    fprintf(file, "<path fill='none' stroke='%s' stroke-width='2' stroke-dasharray='%s' d='",
            colour, styles[row->policy].dashes);
    for (size_t j = 0; j < replay->size_count; j++)
        fprintf(file, "%c%.1f %.1f", j ? 'L' : 'M', x_of(chart, j),
                y_of(chart, cli_replay_ratio(replay, i, j)));
    fprintf(file, "M%d %zuh36'/>\n<text x='%d' y='%zu'>%s</text>\n", RIGHT + 20, legend_y,
            RIGHT + 64, legend_y + 4, row->name);
    for (size_t j = 0; j < replay->size_count; j++) {
        double ratio = cli_replay_ratio(replay, i, j);
        fprintf(file,
                "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'><title>%s at %" PRIu64
                ": %.2f%%</title></circle>\n",
                x_of(chart, j), y_of(chart, ratio), colour, row->name, replay->sizes[j],
                100 * ratio);
    }
}

tierce_status cli_replay_chart(const struct cli_replay *replay, const char *path)
{
    struct chart chart = {fopen(path, "we"), replay};
    if (!chart.file)
        return base_fail(TIERCE_INVALID, "cannot create the chart %s: %s", path, strerror(errno));
    choose_scale(&chart);
    fprintf(chart.file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT);
    draw_title(&chart);
    draw_axes(&chart);
    for (size_t i = 0; i < replay->policy_count; i++)
        draw_curve(&chart, i);
    fputs("</svg>\n", chart.file);
    bool failed = ferror(chart.file);
    if (fclose(chart.file) != 0 || failed)
        return base_fail(TIERCE_UNAVAILABLE, "cannot write the chart %s: %s", path,
                         strerror(errno));
    return TIERCE_OK;
}
