/* The counters of `yardstick remarks`. SITES and OUTPUT are defined on the command line. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t yardstick_counters[SITES];

__attribute__((destructor)) static void write_counters(void) {
    FILE *file = fopen(OUTPUT, "w");
    if (!file) abort();
    for (size_t site = 0; site < SITES; site++)
        fprintf(file, "%llu\n", (unsigned long long)yardstick_counters[site]);
    if (fclose(file)) abort();
}
