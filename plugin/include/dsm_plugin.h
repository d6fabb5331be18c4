/* The ABI of dsm's plugins, version 1. It is C11, and there is nothing to link against.
 *
 * Growth. A struct that starts with `size` only ever gains members at its end, where zero means "as before". Set `size`
 * with sizeof, and look at a call's `size` before using a member that a later release added. dsm refuses a plugin that
 * sets a member, a flag or a type that it does not know. Other structs never change.
 *
 * Ownership. Neither side frees the other's memory. What dsm passes in lasts until the callback returns. What a plugin
 * passes to dsm is copied at once, except its dsm_plugin and all that it points to, which last as long as the process.
 *
 * Threads. An instance gets one callback at a time, though not always on the same thread. Different instances run at
 * once. A dsm_call is used only by the callback that got it, on that thread. Nothing may unwind or longjmp out.
 *
 * Data. Text is UTF-8. Times and durations are milliseconds. A tuple is a BSON document with exactly its stream's
 * fields, in order, `ts` first; any other field may be null. A batch is tuples laid end to end. */
#ifndef DSM_PLUGIN_H
#define DSM_PLUGIN_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DSM_ABI 1
#define DSM_DONE (-1)
#define DSM_NEVER INT64_MAX

/* Types. The last two are for parameters: a path arrives as a string, and a field as its index in the first input. */
enum { DSM_NULL, DSM_INT, DSM_FLOAT, DSM_BOOL, DSM_STRING, DSM_TIME, DSM_DURATION, DSM_IRI, DSM_PATH, DSM_FIELD };
/* The types of fields that only a kind with DSM_NESTED meets. In an output, a list or a record takes its whole type from
 * the field of that name that is declared for the output, or else from that of an input. */
enum { DSM_BYTES = 10, DSM_LIST, DSM_RECORD };
/* Roles. */
enum { DSM_OPERATOR = 1, DSM_SOURCE, DSM_SINK };
/* A parameter's flags. The last marks the one path that a sink writes, which dsm keeps apart from its other files. */
enum { DSM_POSITIONAL = 1, DSM_REQUIRED = 2, DSM_DESTINATION = 4 };
/* A kind's flags: an operator takes `by:`; a source's tuples keep their `ts`, instead of getting the arrival time; an
 * operator's saved bytes hold no tuple, and depend only on the fields that its arguments name, so they outlast other fields;
 * the kind can read, or pass over, bytes, lists and records, as dsm_get does. */
enum { DSM_KEYED = 1, DSM_STAMPED = 2, DSM_NAMED_FIELDS = 4, DSM_NESTED = 8 };
/* How a sink starts: replace what is there, add to a DSM_DESTINATION that this run has written before, or go back to the
 * position in `state`. */
enum { DSM_FRESH, DSM_CONTINUE, DSM_RECOVER };

typedef struct { const uint8_t *data; size_t size; } dsm_bytes;
typedef struct { const char *name; uint32_t type; } dsm_field;
typedef struct { const dsm_field *fields; size_t count; } dsm_schema;
/* `real` holds a float, `text` a string or an IRI (with no closing NUL), and `integer` the rest. `text` also holds bytes,
 * and the BSON document of a list or a record, whose items or members dsm_get reads as it does a tuple's fields. */
typedef struct { uint32_t type; int64_t integer; double real; dsm_bytes text; } dsm_value;
/* `fallback` is the default as mDSL text, or NULL. */
typedef struct { const char *name; const char *help; const char *fallback; uint32_t type; uint32_t flags; } dsm_parameter;

typedef struct dsm_call dsm_call;
struct dsm_call {
    size_t size;
    void *host;
    /* The time of an operator's tuple or timer, or the arrival clock in `poll`. */
    int64_t now;
    /* What was last saved: the key's state, or a source's or sink's position. Empty at first. It is not aligned. */
    dsm_bytes state;
    const dsm_schema *inputs;
    size_t input_count;
    const dsm_schema *outputs;
    size_t output_count;
    /* Null if it is absent, or waits for env() while the network is only being checked. */
    dsm_value (*argument)(const dsm_call *, const char *name);
    /* In `create`: adds an output with these fields, `ts` first. A source adds one, and a sink none. */
    void (*add_output)(const dsm_call *, dsm_schema);
    /* Sends a batch. An operator's tuples have `now` as their `ts`. */
    void (*emit)(const dsm_call *, size_t output, dsm_bytes batch);
    /* Replaces `state` for later calls. A key with no state and no timer is forgotten. */
    void (*save)(const dsm_call *, dsm_bytes);
    /* Sets the key's one timer to a time after `now`, or clears it with DSM_NEVER. */
    void (*set_timer)(const dsm_call *, int64_t);
    /* Sets a record aside. An empty one means the tuple being handled. */
    void (*reject)(const dsm_call *, dsm_bytes record, const char *reason);
    void (*warn)(const dsm_call *, const char *message);
    /* Makes this callback fail. In `create` it is a compile error, shown at `parameter` unless that is NULL. */
    void (*fail)(const dsm_call *, const char *parameter, const char *message);
};

/* A kind of operator, source or sink. Callbacks that it does not need are NULL. */
typedef struct {
    size_t size;
    const char *name;
    const char *summary;
    const char *details;
    const char *example;
    const dsm_parameter *parameters;
    size_t parameter_count;
    uint32_t role;
    uint32_t flags;
    uint32_t min_inputs;
    uint32_t max_inputs;
    /* Change it when the meaning of the saved bytes changes. State saved under another version is never handed over. */
    uint64_t state_version;
    /* Checks the arguments, adds the outputs and gives `self`. It does no I/O: most instances are never opened. */
    void *(*create)(const dsm_call *);
    /* Gets each `self` that is not NULL, once, even if `create` failed. */
    void (*destroy)(void *self);
    /* Gets what it needs from outside, and destroys nothing. It has no state yet, and cannot save any. */
    void (*open)(void *self, const dsm_call *);
    /* An operator gets one tuple at a time, in order of `ts`. A sink gets whole batches, all as input 0. */
    void (*input)(void *self, const dsm_call *, size_t input, dsm_bytes batch);
    /* An operator's timer has fired, and is now clear. */
    void (*timer)(void *self, const dsm_call *);
    /* A source emits what follows the position in `state`, and saves the new one. It may wait, best for under a second.
     * It gives the milliseconds until it should be polled again, or DSM_DONE. */
    int64_t (*poll)(void *self, const dsm_call *);
    /* A sink gets ready to write. */
    void (*start)(void *self, const dsm_call *, uint32_t how);
    /* A sink writes what it has buffered. If `durable`, it makes that safe and saves its position. */
    void (*flush)(void *self, const dsm_call *, uint32_t durable);
    /* The input has ended. An operator gets this once for each key. */
    void (*finish)(void *self, const dsm_call *);
} dsm_kind;

typedef struct {
    size_t size;
    uint32_t abi;
    const dsm_kind *const *kinds;
    size_t kind_count;
} dsm_plugin;

/* The one function that a plugin defines. It gives the same pointer each time. */
#ifdef __cplusplus
extern "C"
#endif
__attribute__((visibility("default"))) const dsm_plugin *dsm_plugin_entry(void);

static inline uint64_t dsm_load(const uint8_t *at, size_t size) {
    uint64_t word = 0;
    for (size_t i = 0; i < size; i++) word |= (uint64_t)at[i] << (8 * i);
    return word;
}

static inline uint8_t *dsm_store(uint8_t *at, uint64_t word, size_t size) {
    for (size_t i = 0; i < size; i++) at[i] = (uint8_t)(word >> (8 * i));
    return at + size;
}

/* Takes the first tuple off a batch that dsm gave. It is empty when none is left. */
static inline dsm_bytes dsm_next(dsm_bytes *batch) {
    dsm_bytes tuple = {batch->data, batch->size ? (size_t)dsm_load(batch->data, 4) : 0};
    batch->data += tuple.size;
    batch->size -= tuple.size;
    return tuple;
}

/* Reads the field, item or member that starts at `*at`, and moves past it. The first starts 4 bytes into its document.
 * After the last it gives 0, and `value` is null. A duration reads as an int, and an IRI as a string. */
static inline int dsm_step(const uint8_t **at, dsm_value *value) {
    const dsm_value null = {DSM_NULL, 0, 0, {NULL, 0}};
    const uint8_t tag = **at;
    *value = null;
    if (tag == 0) return 0;
    const uint8_t *start = *at + strlen((const char *)*at + 1) + 2;
    size_t size = 0;
    if (tag >= 0x02 && tag <= 0x05) {
        const size_t length = (size_t)dsm_load(start, 4);
        value->type = tag == 0x02 ? DSM_STRING : tag == 0x03 ? DSM_RECORD : tag == 0x04 ? DSM_LIST : DSM_BYTES;
        const size_t lead = tag == 0x02 ? 4 : tag == 0x05 ? 5 : 0;
        value->text.data = start + lead;
        value->text.size = tag == 0x02 ? length - 1 : length;
        size = lead + length;
    } else if (tag == 0x08) {
        value->type = DSM_BOOL;
        value->integer = *start;
        size = 1;
    } else if (tag != 0x0A) {
        const uint64_t word = dsm_load(start, 8);
        value->type = tag == 0x01 ? DSM_FLOAT : tag == 0x09 ? DSM_TIME : DSM_INT;
        if (tag == 0x01) memcpy(&value->real, &word, 8);
        else value->integer = (int64_t)word;
        size = 8;
    }
    *at = start + size;
    return 1;
}

/* A field of a tuple that dsm gave; null past the last. */
static inline dsm_value dsm_get(dsm_bytes tuple, size_t index) {
    const uint8_t *at = tuple.data + 4;
    dsm_value value;
    for (size_t i = 0; dsm_step(&at, &value) && i < index; i++) {
    }
    return value;
}

/* The document of a record or a tuple with these fields, or of a list if `fields` is NULL. A float that is not finite
 * becomes null. Free its `data`, which is NULL if there is no memory. */
static inline dsm_bytes dsm_document(const dsm_field *fields, const dsm_value *values, size_t count) {
    static const uint8_t tags[] = {0x0A, 0x12, 0x01, 0x08, 0x02, 0x09, 0x12, 0x02, 0xFF, 0xFF, 0x05, 0x04, 0x03};
    char position[24];
    size_t room = 5;
    for (size_t i = 0; i < count; i++) {
        const int has_text = values[i].type == DSM_STRING || values[i].type >= DSM_IRI;
        room += (fields ? strlen(fields[i].name) : sizeof position) + 10 + (has_text ? values[i].text.size : 0);
    }
    uint8_t *start = (uint8_t *)malloc(room);
    dsm_bytes document = {start, 0};
    if (!start) return document;
    uint8_t *at = start + 4;
    for (size_t i = 0; i < count; i++) {
        uint8_t tag = values[i].type <= DSM_RECORD ? tags[values[i].type] : 0xFF;
        if (tag == 0x01 && !isfinite(values[i].real)) tag = 0x0A;
        if (!fields) snprintf(position, sizeof position, "%zu", i);
        const char *name = fields ? fields[i].name : position;
        const size_t name_size = strlen(name) + 1;
        *at++ = tag;
        memcpy(at, name, name_size);
        at += name_size;
        if (tag >= 0x02 && tag <= 0x05) {
            if (tag == 0x02) at = dsm_store(at, values[i].text.size + 1, 4);
            if (tag == 0x05) at = dsm_store(at, values[i].text.size, 5);
            if (values[i].text.size) memcpy(at, values[i].text.data, values[i].text.size);
            at += values[i].text.size;
            if (tag == 0x02) *at++ = 0;
        } else if (tag == 0x08) {
            *at++ = values[i].integer != 0;
        } else if (tag != 0x0A) {
            uint64_t word = (uint64_t)values[i].integer;
            if (tag == 0x01) memcpy(&word, &values[i].real, 8);
            at = dsm_store(at, word, 8);
        }
    }
    *at++ = 0;
    document.size = (size_t)(at - start);
    dsm_store(start, document.size, 4);
    return document;
}

/* Emits one tuple. There is a value for each field of the output, `ts` first. */
static inline void dsm_emit(const dsm_call *call, size_t output, const dsm_value *values, size_t count) {
    if (output >= call->output_count || count != call->outputs[output].count) {
        call->fail(call, NULL, "the values do not match the output's fields");
        return;
    }
    const dsm_bytes tuple = dsm_document(call->outputs[output].fields, values, count);
    if (tuple.data) call->emit(call, output, tuple);
    else call->fail(call, NULL, "out of memory");
    free((void *)(uintptr_t)tuple.data);
}

#endif
