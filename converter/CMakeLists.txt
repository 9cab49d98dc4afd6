tflq_add_layer(converter PUBLIC tflq_verification
               PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json Dependency::re2)
