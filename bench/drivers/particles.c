/* Moves one particle, whose records are passed and returned by value. */
#include <stdint.h>
#include <stdio.h>

double u0_4(void *context, uint64_t rounds);

int main(void) {
    for (uint64_t rounds = 1; rounds <= 100000; rounds *= 10) printf("%a\n", u0_4(NULL, rounds));
    return 0;
}
