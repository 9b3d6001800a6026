// The time model's constants that all chips share. Each is a round figure near the best for the
// measurements that `make accuracy` reads; those of one chip are its Calibration.
#pragma once

// What switching between reads and writes wastes, for each byte of whichever there are fewer of. On
// v6e, writes alone reach 94% of the HBM's rate, an add 86% and a copy 82%.
#define HBM_TURNAROUND 0.25
// A kernel is cut into so many blocks, and one more for each VMEM's worth of its traffic.
#define LEAST_BLOCKS 3
// Of the time to load a square into the matrix unit, what the previous square's rows do not hide.
#define EXPOSED_LOAD_SHARE 0.65
// Of the shorter of a kernel's matrix and vector time.
#define EXPOSED_UNIT_SHARE 0.5
// Of the shorter of a function's kernels and the transfers behind them.
#define EXPOSED_TRANSFER_SHARE 0.1
// Of a collective that can be overlapped only piecewise, with the product before or after it.
#define BLOCKING_SHARE 0.7
// A collective starts, meets its group, and ends.
#define COLLECTIVE_LAUNCHES 3
// Of a step, for each doubling of the slices. MaxText's tables show 2% to 7%.
#define WAIT_PER_DOUBLING 0.025
