/* Float kernels whose loops are full of constants and of arithmetic that does not change. */
#include <math.h>

#include "corpus.h"

enum { BODIES = 24, ORDER = 48, SIDE = 64, SAMPLES = 4096 };

static double uniform(void) { return corpus_random() / 16777216.0; }

struct body {
    double position[3], velocity[3], mass;
};

static void attract(struct body *bodies, int count, double step, double softening) {
    for (int i = 0; i < count; i++) {
        for (int j = i + 1; j < count; j++) {
            double apart[3], square = softening * softening;
            for (int k = 0; k < 3; k++) {
                apart[k] = bodies[i].position[k] - bodies[j].position[k];
                square += apart[k] * apart[k];
            }
            double pull = 6.674e-3 * step / (square * sqrt(square));
            for (int k = 0; k < 3; k++) {
                bodies[i].velocity[k] -= apart[k] * (bodies[j].mass * pull);
                bodies[j].velocity[k] += apart[k] * (bodies[i].mass * pull);
            }
        }
    }
    for (int i = 0; i < count; i++)
        for (int k = 0; k < 3; k++) bodies[i].position[k] += step * bodies[i].velocity[k];
}

static void multiply(int n, double scale, const double *a, const double *b, double *product) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            double sum = 0.0;
            for (int k = 0; k < n; k++) sum += scale / n * a[i * n + k] * b[k * n + j];
            product[i * n + j] = 0.5 * product[i * n + j] + sum;
        }
    }
}

static void diffuse(int n, float rate, float step, float width, const float *from, float *to) {
    for (int y = 1; y < n - 1; y++) {
        for (int x = 1; x < n - 1; x++) {
            const float *at = from + y * n + x;
            float sides = at[-1] + at[1] + at[-n] + at[n];
            float corners = at[-n - 1] + at[-n + 1] + at[n - 1] + at[n + 1];
            float curvature = (4.0f * sides + corners - 20.0f * *at) * (1.0f / 6.0f);
            to[y * n + x] = *at + rate * step / (width * width) * curvature;
        }
    }
}

/* More constants than x86-64 has registers, so that hoisting them all does not pay. */
static double wave(const double *angles, int count, double frequency, double gain) {
    double total = 0.0;
    for (int i = 0; i < count; i++) {
        double x = angles[i] * (frequency * 0.25), q = x * x;
        double sine = 1.0 - q * (1.0 / 210) * (1.0 - q * (1.0 / 272));
        sine = 1.0 - q * (1.0 / 72) * (1.0 - q * (1.0 / 110) * (1.0 - q * (1.0 / 156) * sine));
        sine = x * (1.0 - q * (1.0 / 6) * (1.0 - q * (1.0 / 20) * (1.0 - q * (1.0 / 42) * sine)));
        double cosine = 1.0 - q * (1.0 / 182) * (1.0 - q * (1.0 / 240));
        cosine = 1.0 - q * (1.0 / 56) * (1.0 - q * (1.0 / 90) * (1.0 - q * (1.0 / 132) * cosine));
        cosine = 1.0 - q * 0.5 * (1.0 - q * (1.0 / 12) * (1.0 - q * (1.0 / 30) * cosine));
        double level = gain * gain * sine - (1.0 - gain) * cosine;
        total += level > 0.75 ? 0.75 : fabs(level);
    }
    return total;
}

static int escapes(int n, double left, double top, double span) {
    int total = 0;
    for (int row = 0; row < n; row++) {
        for (int column = 0; column < n; column++) {
            double x = 0.0, y = 0.0;
            for (int round = 0; round < 64 && x * x + y * y < 4.0; round++, total++) {
                double next = x * x - y * y + (left + column * (span / n));
                y = 2.0 * x * y + (top + row * (span / n));
                x = next;
            }
        }
    }
    return total;
}

int main(void) {
    static struct body bodies[BODIES];
    for (int i = 0; i < BODIES; i++) {
        for (int k = 0; k < 3; k++) bodies[i].position[k] = uniform();
        bodies[i].mass = 0.5 + uniform();
    }
    for (int round = 0; round < 300; round++) attract(bodies, BODIES, 0.01, 0.05);
    printf("bodies %08x\n", corpus_hash(bodies, sizeof bodies));

    static double a[ORDER * ORDER], b[ORDER * ORDER], product[ORDER * ORDER];
    for (int i = 0; i < ORDER * ORDER; i++) {
        a[i] = uniform();
        b[i] = uniform();
    }
    for (int round = 0; round < 8; round++) multiply(ORDER, 1.5 + round, a, b, product);
    printf("matrices %08x\n", corpus_hash(product, sizeof product));

    static float heat[2][SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) heat[0][i] = heat[1][i] = uniform();
    for (int round = 0; round < 80; round++)
        diffuse(SIDE, 0.3f, 0.1f, 0.5f, heat[round & 1], heat[~round & 1]);
    printf("stencil %08x\n", corpus_hash(heat, sizeof heat));

    static double angles[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) angles[i] = uniform();
    double total = 0.0;
    for (int round = 0; round < 30; round++) total += wave(angles, SAMPLES, 0.3 * round, 0.9);
    printf("series %a\n", total);

    printf("escapes %d\n", escapes(200, -2.0, -1.25, 2.5));
    return 0;
}
