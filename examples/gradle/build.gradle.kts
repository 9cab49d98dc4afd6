import javax.inject.Inject

// Quantizes a model into a folder of its own, again whenever the model, the data or the options change.
abstract class QuantizeModel @Inject constructor(private val system: ExecOperations) : DefaultTask() {
    @get:InputFile abstract val model: RegularFileProperty
    @get:InputFiles abstract val calibration: ConfigurableFileCollection
    @get:Input abstract val options: ListProperty<String>
    @get:Input @get:Optional abstract val program: Property<String>
    @get:OutputDirectory abstract val outputFolder: DirectoryProperty

    @TaskAction
    fun quantize() {
        val source = model.get().asFile
        val output = outputFolder.file(source.name).get().asFile
        // The program writes its model even when a gate fails, and that one must not be shipped.
        val unchecked = temporaryDir.resolve(source.name)
        output.delete()
        system.exec {
            executable = program.getOrElse("quantize_model")
            args(calibration.files.flatMap { listOf("--calib", it.path) })
            args(options.get() + listOf("-o", unchecked.path, source.path))
        }
        unchecked.copyTo(output)
    }
}

tasks.register<QuantizeModel>("quantizeModel") {
    model.set(file("../fashion/model.tflite"))
    calibration.from("../fashion/calib")
    options.addAll("--mean", "0", "--std", "255", "--min-sqnr", "20")
    program.set(providers.gradleProperty("tflq"))
    outputFolder.set(layout.buildDirectory.dir("generated/models"))
}
