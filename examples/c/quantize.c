/* Usage: quantize examples/fashion/model.tflite examples/fashion/calib OUTPUT.tflite */

#include <stdio.h>
#include <tflq/c_api.h>

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: quantize MODEL IMAGES OUTPUT\n", stderr);
    return 2;
  }
  tflq_options* options = tflq_options_create();
  if (options == NULL) return 2;
  tflq_options_set(options, "calib", argv[2]);
  tflq_options_set(options, "mean", "0");
  tflq_options_set(options, "std", "255");
  tflq_options_set(options, "min-sqnr", "20");

  const tflq_model model = {.struct_size = sizeof(tflq_model), .name = argv[1]};
  tflq_report* report = NULL;
  tflq_code code = tflq_quantize(&model, options, &report);
  const int passed = tflq_report_passed(report);
  if (passed) code = tflq_report_save(report, "output", argv[3]);
  if (code == TFLQ_OK) {
    fputs(tflq_report_get(report, "summary", NULL), stdout);
  } else {
    fprintf(stderr, "%s\n", tflq_report_get(report, "error", NULL));
  }
  tflq_report_destroy(report);
  tflq_options_destroy(options);
  return code != TFLQ_OK ? 2 : !passed;
}
