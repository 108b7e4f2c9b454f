fn main() -> std::process::ExitCode {
    kubectl_safeops::cli::main()
}
