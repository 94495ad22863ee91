/* What Debian's wasi-libc lacks. Clang rewrites calls to these two in terms of Wasm exceptions. */
#pragma once

typedef struct {
    void *invocation;
    unsigned label;
    /* The payload of the exception, in the layout that Clang's handlers read. */
    struct {
        void *buffer;
        int value;
    } thrown;
} jmp_buf[1];

int setjmp(jmp_buf buffer) __attribute__((returns_twice));
_Noreturn void longjmp(jmp_buf buffer, int value);
