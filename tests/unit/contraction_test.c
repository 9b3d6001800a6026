// The engine on each instruction set that this processor has.
#include "contraction_cases.h"

static void on_each_isa(void (*check)(void *), int count) {
  for (Isa isa = 0; isa < ISA_COUNT; isa++)
    if (isa_is_supported(isa)) check_cases(check, isa, count);
}

static void dots(void **state) {
  (void)state;
  on_each_isa(check_dot, 400);
}

static void rows(void **state) {
  (void)state;
  on_each_isa(check_rows, 150);
  on_each_isa(check_row_sum, 100);
}

static void convolutions(void **state) {
  (void)state;
  on_each_isa(check_convolution, 500);
}

static void winograd(void **state) {
  (void)state;
  on_each_isa(check_winograd, 30);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(dots), cmocka_unit_test(rows),
                                     cmocka_unit_test(convolutions), cmocka_unit_test(winograd)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
