rootProject.name = "tflq-gradle-example"
