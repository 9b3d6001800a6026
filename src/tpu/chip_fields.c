#include "tpu/chip_fields.h"

#define STATED(name) #name, offsetof(Chip, name)
#define ACHIEVED(name) #name, offsetof(Chip, calibration.name), FIELD_REAL

const ChipField chip_fields[] = {
    {STATED(cores_per_chip), FIELD_COUNT, 1, 64},
    {STATED(devices_per_chip), FIELD_COUNT, 1, 64},
    {STATED(chips_per_host), FIELD_COUNT, 1, 1024},
    {STATED(hbm_bytes), FIELD_BYTES, 1, 1e15},
    {STATED(usable_hbm_bytes), FIELD_BYTES, 1, 1e15},
    {STATED(vmem_bytes), FIELD_BYTES, 1, 1e15},
    {STATED(smem_bytes), FIELD_BYTES, 1, 1e15},
    {STATED(cmem_bytes), FIELD_BYTES, 0, 1e15},
    {STATED(hbm_rate), FIELD_REAL, 1, 1e24},
    {STATED(bf16_rate), FIELD_REAL, 1, 1e24},
    {STATED(int8_rate), FIELD_REAL, 0, 1e24},
    {STATED(int4_rate), FIELD_REAL, 0, 1e24},
    {STATED(fp8_rate), FIELD_REAL, 0, 1e24},
    {STATED(matrix_side), FIELD_COUNT, 1, 65536},
    {STATED(matrix_units), FIELD_COUNT, 1, 65536},
    {STATED(link_rate), FIELD_REAL, 1, 1e24},
    {STATED(hop_seconds), FIELD_REAL, 0, 1},
    {STATED(network_rate), FIELD_REAL, 0, 1e24},
    {STATED(host_rate), FIELD_REAL, 1, 1e24},
    {STATED(watts), FIELD_REAL, 0, 1e9},
    {ACHIEVED(launch_seconds), 0, 1},
    {ACHIEVED(gap_seconds), 0, 1},
    {ACHIEVED(matrix_share), 0.001, 1},
    {ACHIEVED(fused_share), 0.001, 1},
    {ACHIEVED(hbm_share), 0.001, 1},
    {ACHIEVED(fill_bytes), 1, 1e15},
    {ACHIEVED(vmem_rate), 1, 1e24},
    {ACHIEVED(vector_rate), 1, 1e24},

    {ACHIEVED(link_share), 0.001, 1},
    {0},
};

double chip_get(const Chip *chip, const ChipField *field) {
  const void *at = (const char *)chip + field->offset;
  if (field->kind == FIELD_COUNT) return *(const int *)at;
  return field->kind == FIELD_BYTES ? (double)*(const int64_t *)at : *(const double *)at;
}

void chip_set(Chip *chip, const ChipField *field, double value) {
  void *at = (char *)chip + field->offset;
  if (field->kind == FIELD_COUNT) *(int *)at = (int)value;
  if (field->kind == FIELD_BYTES) *(int64_t *)at = (int64_t)value;
  if (field->kind == FIELD_REAL) *(double *)at = value;
}
