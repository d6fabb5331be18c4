/* A plugin that is wrong in the way that the environment variable FAULT names, and otherwise copies tuples. */
#include "dsm_plugin.h"

#include <stdio.h>

static int is(const char *fault) {
    const char *wanted = getenv("FAULT");
    return wanted && strcmp(wanted, fault) == 0;
}

/* It is a FIFO, so opening it waits for a writer. */
static void wait_for_file(const char *path) {
    FILE *file = fopen(path, "r");
    if (file) fclose(file);
}

static void *create(const dsm_call *call) {
    const dsm_schema input = call->inputs[0];
    call->add_output(call, is("no ts") ? (dsm_schema){input.fields + 1, 1} : input);
    if (is("early save")) call->save(call, call->state);
    if (is("unknown argument")) call->argument(call, "missing");
    return NULL;
}

static void input(void *self, const dsm_call *call, size_t index, dsm_bytes batch) {
    static const uint8_t garbled[] = {8, 0, 0, 0, 0x02, 'a', 0, 0}, empty[] = {5, 0, 0, 0, 0};
    const dsm_bytes tuple = dsm_next(&batch);
    dsm_value values[16] = {{0}};
    (void)self;
    for (size_t i = 0; i < 16; i++) values[i] = dsm_get(tuple, i);
    if (is("wrong type")) values[1].type = DSM_BOOL;
    if (is("wrong ts")) values[0].integer++;
    if (is("bad text")) values[1].text = (dsm_bytes){(const uint8_t *)"\xff", 1};
    if (is("infinite")) values[2].real = INFINITY;
    if (is("cut")) call->emit(call, index, (dsm_bytes){tuple.data, tuple.size - 1});
    if (is("garbled")) call->emit(call, index, (dsm_bytes){garbled, sizeof garbled});
    if (is("no fields")) call->emit(call, index, (dsm_bytes){empty, sizeof empty});
    if (is("no output")) call->emit(call, 7, tuple);
    if (is("huge")) call->save(call, (dsm_bytes){tuple.data, SIZE_MAX});
    if (is("past timer")) call->set_timer(call, call->now);
    if (is("hangs")) wait_for_file("go-on");
    if (is("fails")) call->fail(call, NULL, "as told");
    dsm_emit(call, index, values, call->outputs[0].count);
}

const dsm_plugin *dsm_plugin_entry(void) {
    /* A kind as a later header might have it. */
    static struct { dsm_kind kind; uint64_t later; } grown;
    static const dsm_kind *const kinds[] = {&grown.kind};
    static dsm_plugin plugin = {sizeof plugin, DSM_ABI, kinds, 1};
    grown.kind = (dsm_kind){
        .size = is("small") ? 8 : sizeof grown,
        .name = is("built-in") ? "filter" : "echo",
        .role = is("role") ? 9 : DSM_OPERATOR,
        .min_inputs = 1,
        .max_inputs = 1,
        .create = create,
        .input = is("no input") ? NULL : input,
    };
    grown.later = is("newer");
    if (is("version")) plugin.abi = 99;
    return is("null") ? NULL : &plugin;
}
