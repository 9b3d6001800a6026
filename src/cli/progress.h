// A line on the terminal that says what a long command is doing, and for how long it has been.
// Nothing is shown in the first half second, in a background job, or where output goes into a pipe.
#pragma once

// Starts a stage, in place of any other. Print nothing until progress_end.
void progress_begin(const char *format, ...) __attribute__((format(printf, 1, 2)));
// For a stage that knows it: how much is done, from 0 to 1.
void progress_share(double share);
// Ends the stage, if there is one, and erases the line.
void progress_end(void);

// Seconds on a clock that never goes back.
double now(void);
