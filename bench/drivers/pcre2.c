/* Compiles a few patterns, and finds every match of each in text, by backtracking and as an automaton. */
#include "corpus.h"
#include "pcre2.h"

static const char *const patterns[] = {
    "\\b(\\w+)\\s+\\1\\b", "[aeiou]{2,}[^aeiou\\s]+e\\b", "(?i)^T\\w*(?:ee|aa|oo)\\w*",
    "\\d{3,}\\s(?=[a-h])", "(?<![a-z])(e|ta|on)+?s",
};

static void scan(const pcre2_code *code, const char *text, size_t size, int as_automaton) {
    pcre2_match_data *data = pcre2_match_data_create(8, NULL);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(data);
    int workspace[400];
    unsigned count = 0, hash = 0;
    for (size_t at = 0;; at = bounds[1], count++) {
        PCRE2_SPTR subject = (PCRE2_SPTR)text;
        int found = as_automaton ? pcre2_dfa_match(code, subject, size, at, 0, data, NULL, workspace, 400)
                                 : pcre2_match(code, subject, size, at, 0, data, NULL);
        if (found == PCRE2_ERROR_NOMATCH) break;
        CHECK(found >= 0);
        hash = hash * 31 + corpus_hash(text + bounds[0], bounds[1] - bounds[0]);
    }
    printf("%u matches, hash %08x\n", count, hash);
    pcre2_match_data_free(data);
}

int main(void) {
    enum { SIZE = 150000 };
    const char *text = corpus_text(SIZE);
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        int error;
        PCRE2_SIZE where;
        pcre2_code *code =
            pcre2_compile((PCRE2_SPTR)patterns[i], PCRE2_ZERO_TERMINATED, PCRE2_MULTILINE, &error, &where, NULL);
        CHECK(code);
        scan(code, text, SIZE, 0);
        /* An automaton cannot refer back. */
        if (i > 0) scan(code, text, SIZE / 4, 1);
        pcre2_code_free(code);
    }
    return 0;
}
