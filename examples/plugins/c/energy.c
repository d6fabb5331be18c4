/* An example plugin: an operator that adds up a plug's power readings to kilowatt-hours.
 *
 *     cc -O2 -shared -fPIC -I plugin/include -o examples/plugins/libenergy.so examples/plugins/c/energy.c
 */
#include "dsm_plugin.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define WATT_MS_PER_KWH 3.6e9

/* What the arguments say. It is the same for all keys, and dsm does not save it. */
typedef struct {
    size_t power;
    int64_t hold;
    dsm_value values[]; /* Room for one output tuple. */
} energy;

/* What dsm saves for each key. */
typedef struct {
    int64_t since;
    double watts;
    double watt_ms;
} meter;

static void *create(const dsm_call *call) {
    const dsm_schema input = call->inputs[0];
    const size_t power = (size_t)call->argument(call, "power").integer;
    const dsm_value hold = call->argument(call, "hold");
    if (input.fields[power].type != DSM_FLOAT && input.fields[power].type != DSM_INT) {
        call->fail(call, "power", "the power must be an int or a float");
        return NULL;
    }
    if (hold.type != DSM_NULL && hold.integer <= 0) {
        call->fail(call, "hold", "a reading must hold for longer than zero");
        return NULL;
    }
    energy *self = malloc(sizeof *self + (input.count + 1) * sizeof(dsm_value));
    dsm_field *fields = malloc((input.count + 1) * sizeof *fields);
    if (self && fields) {
        self->power = power;
        self->hold = hold.integer;
        memcpy(fields, input.fields, input.count * sizeof *fields);
        fields[input.count] = (dsm_field){"kwh", DSM_FLOAT};
        call->add_output(call, (dsm_schema){fields, input.count + 1});
    } else {
        call->fail(call, NULL, "out of memory");
    }
    free(fields);
    return self;
}

static void input(void *instance, const dsm_call *call, size_t index, dsm_bytes tuple) {
    energy *self = instance;
    (void)index;
    meter state = {call->now, 0, 0};
    if (call->state.size == sizeof state) memcpy(&state, call->state.data, sizeof state);

    const dsm_value power = dsm_get(tuple, self->power);
    if (power.type == DSM_NULL) {
        call->reject(call, (dsm_bytes){NULL, 0}, "the power is null");
        return;
    }
    /* The wall clock can be set back. */
    const int64_t passed = call->now > state.since ? call->now - state.since : 0;
    state.watt_ms += state.watts * (double)(passed < self->hold ? passed : self->hold);
    state.watts = power.type == DSM_FLOAT ? power.real : (double)power.integer;
    state.since = call->now;
    call->save(call, (dsm_bytes){(const uint8_t *)&state, sizeof state});

    const size_t count = call->inputs[0].count;
    for (size_t i = 0; i < count; i++) self->values[i] = dsm_get(tuple, i);
    self->values[count] = (dsm_value){.type = DSM_FLOAT, .real = state.watt_ms / WATT_MS_PER_KWH};
    dsm_emit(call, 0, self->values, count + 1);
}

static const dsm_parameter parameters[] = {
    {"power", "The field that holds watts.", NULL, DSM_FIELD, DSM_POSITIONAL | DSM_REQUIRED},
    {"hold", "The longest that a reading counts for, if no other follows.", "1h", DSM_DURATION, 0},
};

static const dsm_kind kind = {
    .size = sizeof kind,
    .name = "energy",
    .summary = "Adds up power readings to kilowatt-hours.",
    .details = "Each tuple gains `float kwh`, the total so far. A reading counts until the next one.",
    .example = "used = plugs |> energy(watts, by: plug);",
    .parameters = parameters,
    .parameter_count = COUNT(parameters),
    .role = DSM_OPERATOR,
    .flags = DSM_KEYED | DSM_NAMED_FIELDS,
    .min_inputs = 1,
    .max_inputs = 1,
    .state_version = 1,
    .create = create,
    .destroy = free,
    .input = input,
};

const dsm_plugin *dsm_plugin_entry(void) {
    static const dsm_kind *const kinds[] = {&kind};
    static const dsm_plugin plugin = {sizeof plugin, DSM_ABI, kinds, COUNT(kinds)};
    return &plugin;
}
