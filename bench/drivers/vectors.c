/* Runs each kernel of vectors.clif for about as long as the others. */
#include "corpus.h"

void blend(float *y, const float *x, size_t bytes, float a, float b);
void transform(float *points, size_t count, const float *matrix);
void smooth(double *to, const double *from, long side, double rate, double width);
size_t shout(char *to, const char *from, size_t bytes, int separator);

int main(void) {
    enum { COUNT = 4096, SIDE = 64, TEXT = 16384, ROUNDS = 500 };
    static float x[COUNT], y[COUNT];
    static double heat[2][SIDE * SIDE];
    static char loud[TEXT];
    static const _Alignas(16) float turn[16] = {
        0.6f, 0.8f, 0, 0, -0.8f, 0.6f, 0, 0, 0, 0, 0.28f, 0.96f, 0, 0, -0.96f, 0.28f,
    };
    for (int i = 0; i < COUNT; i++) x[i] = corpus_random() / 8388608.0f - 0.5f;
    for (int i = 0; i < SIDE * SIDE; i++) heat[0][i] = heat[1][i] = corpus_random();
    const char *text = corpus_text(TEXT);

    size_t words = 0;
    for (int round = 0; round < ROUNDS; round++) {
        blend(y, x, sizeof x, 0.25f, 1.5f);
        transform(x, COUNT / 4, turn);
        if (round < ROUNDS / 2) smooth(heat[~round & 1], heat[round & 1], SIDE, 0.05, 0.5);
        words += shout(loud, text, TEXT, ' ');
    }
    printf("blend %08x, transform %08x\n", corpus_hash(y, sizeof y), corpus_hash(x, sizeof x));
    printf("smooth %08x\n", corpus_hash(heat, sizeof heat));
    printf("shout %08x, %zu words\n", corpus_hash(loud, TEXT), words);
    return 0;
}
