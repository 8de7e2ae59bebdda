//! The `cudapin` command.

// The unwinder is linked in, in place of libgcc_s.so.1, so that the binary runs on a remote worker that has only glibc.
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

fn main() -> std::process::ExitCode {
    cudapin::run()
}
