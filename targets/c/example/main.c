/* Reads a handwritten digit with an int8 network. */
#include <stdalign.h>
#include <stdio.h>

#include "rushlight_models.h"

static rushlight_instance model;
alignas(RUSHLIGHT_ALIGNMENT) static uint8_t arena[DIGITS_INT8_ARENA_SIZE];

/* Ink from 0 to 16: the image of examples/digits/digit_7.npy. */
static const uint8_t image[64] = {
     0,  0,  1, 14, 16, 16, 15,  1,
     0,  0, 11, 14,  8, 13, 11,  0,
     0,  0, 15,  6,  0, 14,  3,  0,
     0,  0,  5,  1,  5, 13,  1,  0,
     0,  0,  0, 13, 16, 16,  9,  0,
     0,  0,  2, 16, 15,  9,  1,  0,
     0,  0,  0, 11,  9,  0,  0,  0,
     0,  0,  3, 16,  2,  0,  0,  0,
};

static rushlight_status classify(float scores[10]) {
  float pixels[DIGITS_INT8_INPUT0_COUNT];
  for (int i = 0; i < DIGITS_INT8_INPUT0_COUNT; i++) pixels[i] = image[i] / 16.0f;

  rushlight_status status = rushlight_set_input(&model, 0, RUSHLIGHT_FLOAT32, pixels, 64);
  if (!status) status = rushlight_execute(&model);
  if (!status) status = rushlight_get_output(&model, 0, RUSHLIGHT_FLOAT32, scores, 10);
  return status;
}

int main(void) {
  float scores[10];
  rushlight_status status = rushlight_open(&model, digits_int8_program, sizeof digits_int8_program);
  if (!status) status = rushlight_load(&model, arena, sizeof arena);
  if (!status) status = classify(scores);
  if (status) {
    char text[160];
    rushlight_describe_error(&model, text, sizeof text);
    printf("error: %s\n", text);
    return 1;
  }

  int best = 0;
  for (int digit = 1; digit < 10; digit++) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("the digit is %d\n", best);
  return 0;
}
