/* Reads a picture of one vertical stroke as a digit, once a second. */
#include <stdio.h>

#include "pico/stdlib.h"
#include "rushlight_models.h"

static digits_int8_model model;

int main(void) {
  stdio_init_all();
  float pixels[DIGITS_INT8_INPUT0_COUNT], scores[DIGITS_INT8_OUTPUT0_COUNT];
  for (int at = 0; at < DIGITS_INT8_INPUT0_COUNT; at++) pixels[at] = at % 8 == 3 || at % 8 == 4;
  for (;; sleep_ms(1000)) {
    rushlight_status status = digits_int8_predict(&model, pixels, scores);
    if (status) {
      printf("error: %s\n", rushlight_status_message(status));
    } else {
      printf("it is a 1 with %d%%\n", (int)(100 * scores[1]));
    }
  }
}
