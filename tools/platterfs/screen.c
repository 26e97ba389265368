#include "screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <wchar.h>

enum { TAIL_COLUMNS = 14 };

static SCREEN *screen;

bool screen_open(void)
{
	screen = newterm(NULL, stdout, stdin);
	if (!screen)
		return false;
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	return true;
}

void screen_close(void)
{
	endwin();
	delscreen(screen);
}

int screen_begin(void)
{
	erase();
	return LINES;
}

/* Names are UTF-8. What the user's locale cannot show becomes a question mark. The caller frees the result. */
static wchar_t *widen(const char *text)
{
	wchar_t *wide = allocate((strlen(text) + 1) * sizeof *wide);
	for (wchar_t *next = wide; *text; next++) {
		int bytes = mbtowc(next, text, MB_CUR_MAX);
		*next = bytes < 0 || wcwidth(*next) < 0 ? L'?' : *next;
		text += MAX(bytes, 1);
	}
	return wide;
}

/* How many characters, from `first` on in steps of `step`, fit in so many columns. */
static int fitting(const wchar_t *first, int step, int count, int width)
{
	int taken = 0;
	for (; taken < count && (width -= wcwidth(*first)) >= 0; first += step)
		taken++;
	return taken;
}

void screen_line(int line, enum screen_style style, const char *text)
{
	if (move(line, 0) == ERR)
		return;
	wchar_t *wide = widen(text);
	int length = (int)wcslen(wide), tail = 0, head = fitting(wide, 1, length, COLS);
	if (head < length && style != SCREEN_HEADING && COLS > 4 * TAIL_COLUMNS) {
		tail = fitting(wide + length - 1, -1, length, TAIL_COLUMNS);
		head = fitting(wide, 1, length, COLS - TAIL_COLUMNS - 2);
	}
	addnwstr(wide, head);
	if (tail) {
		addstr("..");
		addnwstr(wide + length - tail, tail);
	}
	mvchgat(line, 0, -1, style == SCREEN_HEADING ? A_REVERSE : style == SCREEN_BOLD ? A_BOLD : A_NORMAL, 0, NULL);
	free(wide);
}

int screen_show(double seconds)
{
	refresh();
	timeout((int)CLAMP(seconds * 1000 + 1, 1, 1000));
	int key = getch();
	switch (key) {
	case KEY_UP:
		return SCREEN_UP;
	case KEY_DOWN:
		return SCREEN_DOWN;
	case KEY_PPAGE:
		return SCREEN_PAGE_UP;
	case KEY_NPAGE:
		return SCREEN_PAGE_DOWN;
	case KEY_HOME:
		return SCREEN_HOME;
	default:
		return key == ERR || key >= KEY_MIN ? SCREEN_NO_KEY : key;
	}
}
