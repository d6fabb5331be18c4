/* Reverses the list in its input's first field after `ts`, and passes the other fields on. */
#include "dsm_plugin.h"

enum { MOST = 16 };

static void *create(const dsm_call *call) {
    call->add_output(call, call->inputs[0]);
    return NULL;
}

static void input(void *self, const dsm_call *call, size_t from, dsm_bytes tuple) {
    (void)self;
    const size_t field_count = call->inputs[from].count;
    dsm_value fields[MOST], items[MOST];
    for (size_t i = 0; i < MOST; i++) fields[i] = dsm_get(tuple, i);
    const uint8_t *at = fields[1].text.data + 4;
    size_t first = MOST;
    for (dsm_value item; first > 0 && dsm_step(&at, &item);) items[--first] = item;
    fields[1].text = dsm_document(NULL, items + first, MOST - first);
    dsm_emit(call, 0, fields, field_count);
    free((void *)(uintptr_t)fields[1].text.data);
}

#define KIND(NAME, FLAGS)                                                                                             \
    {.size = sizeof(dsm_kind), .name = NAME, .summary = "Reverses a list.", .role = DSM_OPERATOR, .flags = FLAGS,     \
     .min_inputs = 1, .max_inputs = 1, .create = create, .input = input}

static const dsm_kind reverse = KIND("reverse", DSM_NESTED), flat = KIND("flat", 0);
static const dsm_kind *const kinds[] = {&reverse, &flat};
static const dsm_plugin plugin = {sizeof(dsm_plugin), DSM_ABI, kinds, 2};

const dsm_plugin *dsm_plugin_entry(void) { return &plugin; }
