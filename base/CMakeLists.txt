tflq_add_layer(base PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::span
               Threads::Threads)
