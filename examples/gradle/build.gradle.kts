import javax.inject.Inject

// Quantizes a model into a folder of its own, again whenever the model, the data, the options or the
// program change.
abstract class QuantizeModel @Inject constructor(private val system: ExecOperations) : DefaultTask() {
    @get:InputFile abstract val model: RegularFileProperty
    @get:InputFiles abstract val calibration: ConfigurableFileCollection
    @get:Input abstract val options: ListProperty<String>
    @get:InputFile @get:PathSensitive(PathSensitivity.NONE) abstract val program: RegularFileProperty
    @get:OutputDirectory abstract val outputFolder: DirectoryProperty

    @TaskAction
    fun quantize() {
        val source = model.get().asFile
        val output = outputFolder.file(source.name).get().asFile
        // The program writes its model even when a gate fails, and that one must not be shipped.
        val unchecked = temporaryDir.resolve(source.name)
        output.delete()
        system.exec {
            executable = program.get().asFile.path
            args(calibration.files.flatMap { listOf("--calib", it.path) })
            args(options.get() + listOf("-o", unchecked.path, source.path))
        }
        unchecked.copyTo(output)
    }
}

// Gradle can watch only a file, so a bare name is looked up on the path here.
fun findProgram(name: String): File {
    if (File(name).parent != null) return file(name)
    return providers.environmentVariable("PATH").get().split(File.pathSeparator)
        .flatMap { listOf(File(it, name), File(it, "$name.exe")) }
        .firstOrNull { it.isFile }
        ?: throw GradleException("$name is not on the path; give -Ptflq=PROGRAM")
}

tasks.register<QuantizeModel>("quantizeModel") {
    model.set(file("../fashion/model.tflite"))
    calibration.from("../fashion/calib")
    options.addAll("--mean", "0", "--std", "255", "--min-sqnr", "20")
    program.fileProvider(providers.gradleProperty("tflq").orElse("quantize_model").map(::findProgram))
    outputFolder.set(layout.buildDirectory.dir("generated/models"))
}
