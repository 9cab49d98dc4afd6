set(other_system windows)
if(WIN32)
  set(other_system posix)
endif()

tflq_add_layer(base EXCLUDE "^system/${other_system}/|/hosting.cc$"
               PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::span absl::function_ref
                      Threads::Threads)
