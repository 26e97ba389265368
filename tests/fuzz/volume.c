/* Items of the sample volume are edited under valid checksums. It is then used, repaired, and must be clean. */
#include "fuzz.h"

#include "../unit/tamper.h"

/* Which item, what to do with it, where in its value, and a byte. */
enum { EDIT_BYTES = 5, EDITS_MAX = 16 };

static struct machine *original;
static struct bytes keys;

static void prepare(void)
{
	struct sample sample;
	struct item item;
	original = sample_create((struct plan){0}, &sample);
	struct tamper *tamper = tamper_open(original);
	for (struct key next = KEY_FIRST; !store_next(&tamper->store, next, KEY_LAST, &item);
	     next = key_after(item.key))
		if (key_id(item.key) <= sample.many + 8 || key_id(item.key) == sample.group)
			bytes_append(&keys, &item.key, sizeof(item.key));
	tamper_close(tamper);
}

static void edit(struct tamper *tamper, const uint8_t data[EDIT_BYTES])
{
	struct key key = ((struct key *)(void *)keys.data)[load_u16(data, 0) % (keys.length / sizeof(key))];
	struct item item;
	if (store_get(&tamper->store, key, &item))
		return;
	if (data[2] % 8 == 0) {
		tamper_delete(tamper, key);
		return;
	}
	if (data[2] % 8 == 1)
		item.key.low ^= (uint64_t)data[4] << data[3] % 57;
	else if (data[2] % 8 == 2)
		item.key.high ^= (uint64_t)data[4] << data[3] % 57;
	else if (item.length)
		item.value[data[3] % item.length] = data[4];
	if (key_valid(item.key))
		tamper_put(tamper, &item);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	if (!original)
		prepare();
	struct machine *machine = machine_copy(original);
	struct tamper *tamper = tamper_open(machine);
	for (size_t index = 0; index < MIN(length / EDIT_BYTES, (size_t)EDITS_MAX); index++)
		edit(tamper, data + index * EDIT_BYTES);
	tamper_close(tamper);
	if (length % EDIT_BYTES)
		machine_exercise(machine);
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine_expect_clean(machine);
	machine_stop(machine);
	return 0;
}
