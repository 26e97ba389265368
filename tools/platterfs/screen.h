/* A screen that is drawn anew and takes keys, on ncurses. Its macros stay out of the other files. */
#pragma once

#include "base/base.h"

enum screen_style { SCREEN_PLAIN, SCREEN_BOLD, SCREEN_HEADING };

/* Any other key is its character. */
enum {
	SCREEN_NO_KEY = -1,
	SCREEN_UP = -2,
	SCREEN_DOWN = -3,
	SCREEN_PAGE_UP = -4,
	SCREEN_PAGE_DOWN = -5,
	SCREEN_HOME = -6
};

MUST_USE bool screen_open(void); /* false if the terminal is of an unknown type */
void screen_close(void);

int screen_begin(void); /* blanks the next picture, and returns how many lines it has */
/* A line that is too long loses a piece before its end, where the name of a file is. */
void screen_line(int line, enum screen_style style, const char *text);
/* Shows the picture, and waits so long for a key. A signal or a new size of the window ends the wait. */
int screen_show(double seconds);
