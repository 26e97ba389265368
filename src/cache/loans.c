#include "cache/loans.h"

struct page_loan {
	struct loan loan;
	struct link link;
	struct cache *cache;   /* NULL once it is closed */
	struct slabs *remnant; /* then what is left of its memory */
	uint32_t count;
	struct page *pages[];
};

static void repay(struct loan *repaid)
{
	struct page_loan *loan = CONTAINER_OF(repaid, struct page_loan, loan);
	for (struct page **page = loan->pages; page < loan->pages + loan->count; page++) {
		if (loan->cache)
			page_unpin(loan->cache, *page);
		else if (!--(*page)->pins)
			slab_return(loan->remnant, *page, 0);
	}
	if (loan->cache) {
		list_remove(&loan->cache->loans, &loan->link);
	} else if (!loan->remnant->pages) {
		slabs_free(loan->remnant);
		free(loan->remnant);
	}
	free(loan);
}

struct loan *loan_pages(struct cache *cache, struct page *const *pages, uint32_t count)
{
	struct page_loan *loan = allocate(sizeof *loan + count * sizeof(struct page *));
	*loan = (struct page_loan){.loan = {.repay = repay}, .cache = cache, .count = count};
	for (uint32_t index = 0; index < count; index++)
		page_pin(cache, loan->pages[index] = pages[index]);
	list_append(&cache->loans, &loan->link);
	return &loan->loan;
}

void loans_outlive_cache(struct cache *cache)
{
	if (!cache->loans.count)
		return;
	struct slabs *remnant = allocate(sizeof *remnant);
	*remnant = cache->slabs;
	LIST_EACH (struct page_loan, loan, &cache->loans, link) {
		loan->cache = NULL;
		loan->remnant = remnant;
	}
}
