//! The `cudapin` command.

fn main() -> std::process::ExitCode {
    cudapin::run()
}
