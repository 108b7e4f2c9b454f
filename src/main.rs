/// Reports are built from many small JSON values, on which the system's allocator spends much time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    kubectl_safeops::cli::main()
}
