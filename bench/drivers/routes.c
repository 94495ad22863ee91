/* Applies a routing policy to generated routes. */
#include <inttypes.h>
#include <stdio.h>

uint64_t u0_4(void *context, uint64_t rounds);

int main(void) {
    for (uint64_t rounds = 2; rounds <= 200000; rounds *= 10)
        printf("%" PRIu64 "\n", u0_4(NULL, rounds));
    return 0;
}
