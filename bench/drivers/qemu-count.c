/* A qemu plugin that logs how many instructions a single-threaded guest executed. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

/* Debian ships no header for the plugin interface. */
struct block;
enum { READS_NO_REGISTERS };
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_outs(const char *);

int qemu_plugin_version = 1;

static uint64_t executed;

static void on_execution(unsigned cpu, void *length) { executed += (uintptr_t)length; }

static void on_translation(uint64_t id, struct block *block) {
    void *length = (void *)qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_execution, READS_NO_REGISTERS, length);
}

static void on_end(uint64_t id, void *unused) {
    char line[32];
    snprintf(line, sizeof line, "%" PRIu64 "\n", executed);
    qemu_plugin_outs(line);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}
