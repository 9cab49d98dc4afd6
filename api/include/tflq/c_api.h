#ifndef TFLQ_API_C_API_H_
#define TFLQ_API_C_API_H_

/* The C interface, in libtflq_c. No function prints, exits or aborts. Calls may run on several
 * threads at once, and may share options that none of them changes. Strings are UTF-8.
 *
 * Structs grow at their end. Zero one, and set its struct_size to its sizeof: a later library then
 * takes the fields that it lacks for zero, and an earlier one refuses those that it does not know,
 * unless they are zero. The library copies what it is given, except for models and `user`. */

#include <stddef.h>
#include <stdint.h>

#ifndef _WIN32
#define TFLQ_C_EXPORT __attribute__((visibility("default")))
#elif defined(TFLQ_BUILDING_LIBRARY)
#define TFLQ_C_EXPORT __declspec(dllexport)
#else
#define TFLQ_C_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions may add codes, which are all failures. */
typedef int32_t tflq_code;
enum {
  TFLQ_OK = 0,
  TFLQ_USAGE = 1,       /* options that are missing, unknown or in conflict */
  TFLQ_BAD_INPUT = 2,   /* a malformed model or sample, or a file that cannot be read or written */
  TFLQ_UNSUPPORTED = 3, /* valid input that tflq or the target cannot handle */
  TFLQ_OVER_LIMIT = 4,  /* past a limit, or out of memory or disk space */
  TFLQ_CANCELLED = 5,
  TFLQ_INTERNAL = 6
};

/* Element types, numbered as in the TensorFlow Lite file format. */
enum {
  TFLQ_FLOAT32 = 0,
  TFLQ_INT32 = 2,
  TFLQ_UINT8 = 3,
  TFLQ_INT64 = 4,
  TFLQ_BOOL = 6,
  TFLQ_INT16 = 7,
  TFLQ_INT8 = 9,
  TFLQ_FLOAT64 = 10
};

typedef struct tflq_options tflq_options;
typedef struct tflq_report tflq_report;
/* Takes what a callback produces. It is valid during that callback. */
typedef struct tflq_sink tflq_sink;

/* A model's bytes, which stay valid during the call. Where `data` is null, `name` is its path. */
typedef struct tflq_model {
  size_t struct_size;
  const char* name;
  const void* data;
  size_t size;
} tflq_model;

typedef struct tflq_tensor {
  size_t struct_size;
  const char* name; /* may be null */
  int32_t type;
  int32_t rank;
  const int32_t* shape;
  const void* data;
  size_t size; /* in bytes */
} tflq_tensor;

typedef struct tflq_dataset {
  size_t struct_size;
  const char* signature; /* may be null where the model has only one */
  int64_t count;
  /* Adds a tensor for each input: all with names, or all without and in the inputs' order. It is
   * called from any thread, but from one at a time, and may be asked for a sample again. */
  tflq_code (*read)(void* user, int64_t index, tflq_sink* sample);
  void* user;
} tflq_dataset;

/* One call of a custom operator. The library sets struct_size. */
typedef struct tflq_call {
  size_t struct_size;
  const tflq_tensor* const* inputs;
  size_t input_count;
  /* With the types and shapes that the model declares. */
  const tflq_tensor* const* outputs;
  size_t output_count;
  const void* options;
  size_t options_size;
} tflq_call;

typedef struct tflq_custom_op {
  size_t struct_size;
  const char* name;
  /* Adds each output in order. It is called from several threads at once. */
  tflq_code (*compute)(void* user, const tflq_call* call, tflq_sink* outputs);
  void* user;
} tflq_custom_op;

/* Called on the calling thread. Any result but TFLQ_OK cancels the work. */
typedef tflq_code (*tflq_progress)(void* user, const char* stage, int64_t done, int64_t total);

/* The caller's own metric. It scores a model's file, which is valid during the call, and adds a
 * TFLQ_FLOAT64 or TFLQ_FLOAT32 tensor: one score, where higher is better, or one for each of its
 * samples. It is called on the calling thread, for the float model first. */
typedef tflq_code (*tflq_metric)(void* user, const void* model, size_t size, tflq_sink* scores);

TFLQ_C_EXPORT const char* tflq_version(void);

/* Null when out of memory. */
TFLQ_C_EXPORT tflq_options* tflq_options_create(void);
TFLQ_C_EXPORT void tflq_options_destroy(tflq_options* options);
/* The message of the first setter that failed, or "". After a failure every command fails with it,
 * so the setters' results need no checks of their own. */
TFLQ_C_EXPORT const char* tflq_options_error(const tflq_options* options);
/* The command line's flags, without dashes: ("mode", "int16x8"), ("no-rescue", "true").
 * ("document", "report") asks for the document that --report writes, and so on. */
TFLQ_C_EXPORT tflq_code tflq_options_set(tflq_options* options, const char* name,
                                         const char* value);
/* "recipe" or "stats" from memory, or "labels" as int32_t values. `size` is in bytes. */
TFLQ_C_EXPORT tflq_code tflq_options_set_bytes(tflq_options* options, const char* name,
                                               const void* data, size_t size);
/* `name` is "calib" or "eval". */
TFLQ_C_EXPORT tflq_code tflq_options_add_dataset(tflq_options* options, const char* name,
                                                 const tflq_dataset* dataset);
TFLQ_C_EXPORT tflq_code tflq_options_add_custom_op(tflq_options* options, const tflq_custom_op* op);
TFLQ_C_EXPORT tflq_code tflq_options_set_progress(tflq_options* options, tflq_progress progress,
                                                  void* user);
TFLQ_C_EXPORT tflq_code tflq_options_set_metric(tflq_options* options, tflq_metric metric,
                                                void* user);

TFLQ_C_EXPORT tflq_code tflq_sink_add(tflq_sink* sink, const tflq_tensor* tensor);
/* Gives the reason why the callback fails. Returns TFLQ_BAD_INPUT. */
TFLQ_C_EXPORT tflq_code tflq_sink_fail(tflq_sink* sink, const char* message);

/* The commands. `options` may be null. Each leaves a report to destroy, also when it fails; the
 * report is null only when out of memory. A failed gate is no failure: see tflq_report_passed. */
TFLQ_C_EXPORT tflq_code tflq_quantize(const tflq_model* model, const tflq_options* options,
                                      tflq_report** report);
TFLQ_C_EXPORT tflq_code tflq_verify(const tflq_model* reference, const tflq_model* candidate,
                                    const tflq_options* options, tflq_report** report);
TFLQ_C_EXPORT tflq_code tflq_inspect(const tflq_model* model, const tflq_options* options,
                                     tflq_report** report);
TFLQ_C_EXPORT tflq_code tflq_calibrate(const tflq_model* model, const tflq_options* options,
                                       tflq_report** report);

TFLQ_C_EXPORT void tflq_report_destroy(tflq_report* report);
/* Not 0 where the command succeeded and every gate holds. */
TFLQ_C_EXPORT int tflq_report_passed(const tflq_report* report);
/* A part of the report, valid as long as the report is, or null where it has none: "error",
 * "output", "summary", "json", "warnings" and "failed-gates" (one a line), or a document. All but
 * "output" end in a zero byte, which `size` does not count. `size` may be null. */
TFLQ_C_EXPORT const char* tflq_report_get(const tflq_report* report, const char* part,
                                          size_t* size);
/* Writes a part to a file, which appears whole or not at all. A failure sets the part "error". */
TFLQ_C_EXPORT tflq_code tflq_report_save(tflq_report* report, const char* part, const char* path);

#ifdef __cplusplus
}
#endif

#endif /* TFLQ_API_C_API_H_ */
