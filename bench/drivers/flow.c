/* Hashes the flows of IPv4 packets with an eBPF program. */
#include "corpus.h"

uint64_t u0_0(void *packet, uint64_t length, void *metadata, uint64_t metadata_length);

int main(void) {
    enum { LENGTH = 1024, PACKETS = 1000 };
    static unsigned char packet[LENGTH];
    for (int i = 0; i < LENGTH; i++) packet[i] = corpus_random();
    memcpy(packet + 12, "\x08\x00\x45", 3); /* IPv4, with a header of five words */
    uint64_t total = 0;
    for (int i = 0; i < PACKETS; i++) {
        packet[15 + corpus_random() % 300] = corpus_random();
        uint64_t hash = u0_0(packet, LENGTH, NULL, 0);
        CHECK(hash != 0);
        total = total * 31 + hash;
    }
    packet[12] = 0x86;
    CHECK(u0_0(packet, LENGTH, NULL, 0) == 0);
    printf("%016llx\n", (unsigned long long)total);
    return 0;
}
