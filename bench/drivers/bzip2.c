/* Compresses and expands text at two block sizes. */
#include "bzlib.h"
#include "corpus.h"

int main(void) {
    enum { SIZE = 250000 };
    static const int block_sizes[] = {1, 3};
    char *text = corpus_text(SIZE), *packed = malloc(2 * SIZE), *unpacked = malloc(SIZE);
    for (int i = 0; i < 2; i++) {
        unsigned packed_size = 2 * SIZE, size = SIZE;
        CHECK(BZ2_bzBuffToBuffCompress(packed, &packed_size, text, SIZE, block_sizes[i], 0, 0) == BZ_OK);
        CHECK(BZ2_bzBuffToBuffDecompress(unpacked, &size, packed, packed_size, i, 0) == BZ_OK);
        CHECK(size == SIZE && !memcmp(text, unpacked, SIZE));
        printf("blocks of %d00 kB: %u bytes, hash %08x\n", block_sizes[i], packed_size,
               corpus_hash(packed, packed_size));
    }
    return 0;
}
