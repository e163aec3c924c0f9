/* Runs a model on Xtensa, with no C library. It exits with 0 if the scores are the host's. */
#include "rushlight_models.h"

static const uint8_t features[] = {
#embed "features.bin"
};
static const uint8_t scores[] = {
#embed "scores.bin"
};
static kws_model model;

/* From start.s. */
int simcall(int number, int first, const void *second, int third);
uint32_t *stack_pointer(void);

void *memmove(void *to, const void *from, size_t len) {
  for (size_t done = 0; done < len; done++) {
    size_t at = to < from ? done : len - 1 - done;
    ((char *)to)[at] = ((const char *)from)[at];
  }
  return to;
}

void *memcpy(void *to, const void *from, size_t len) { return memmove(to, from, len); }

void *memset(void *to, int byte, size_t len) {
  while (len) ((char *)to)[--len] = (char)byte;
  return to;
}

uint64_t __muldi3(uint64_t left, uint64_t right) {
  uint64_t product = 0;
  for (; right; right >>= 1, left <<= 1) product += -(right & 1) & left;
  return product;
}

void report_exception(void) { simcall(1, 3, 0, 0); }

int main(void) {
  volatile uint32_t *limit = stack_pointer() - KWS_STACK_SIZE / 4;
  for (int word = 1; word < 100; word++) limit[-word] = 0xc0de57ac;
  int8_t found[KWS_OUTPUT0_COUNT];
  bool is_well = kws_predict(&model, (const int8_t *)features, found) == RUSHLIGHT_OK;
  for (int word = 1; word < 100; word++) is_well &= limit[-word] == 0xc0de57ac;
  for (int at = 0; at < KWS_OUTPUT0_COUNT; at++) is_well &= (uint8_t)found[at] == scores[at];
  if (is_well) simcall(4, 1, "all is well\n", 12);
  return simcall(1, !is_well, 0, 0);
}
