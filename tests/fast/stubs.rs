//! Link stubs, of a small library that the system's C compiler builds.

use std::sync::{Arc, LazyLock, Mutex};

use crate::support::archives::{below, file, noise, tar, wheel};
use crate::support::release::{NCCL_WHEEL, SELECTION, nccl_wheel};
use crate::support::sandbox::{Outcome, Sandbox, sha256};
use crate::support::server::{Reply, Server};

const SOURCE: &str = r#"
int counter = 7, zeroes[1000];
const int constant = 5;
__thread int per_thread;
__attribute__((weak)) int optional(void) { return 1; }
int old_answer(void) { return 41; }
int new_answer(void) { return 42; }
__asm__(".symver old_answer, answer@V1; .symver new_answer, answer@@V2");
"#;
const VERSIONS: &str =
    "V1 { global: answer; counter; zeroes; optional; local: *; }; V2 { global: answer; constant; per_thread; } V1;";
const PADDING: usize = 1 << 20;
const STUB: &str = "out/lib/stubs/libnccl.so";

fn compile(source: &str, flags: &str) -> Vec<u8> {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", source);
    sandbox.write("versions", VERSIONS);
    sandbox.shell(&format!("cc -shared -fPIC -s -Wl,-soname,libnccl.so.2 {flags} a.c")).succeeds();
    std::fs::read(sandbox.path("a.out")).unwrap()
}

static LIBRARY: LazyLock<Vec<u8>> =
    LazyLock::new(|| [compile(SOURCE, "-Wl,--version-script=versions"), noise(PADDING, 1)].concat());

/// Published and locked, with an empty cache, and with the wheel in `wheels/`.
fn with_library(library: &[u8]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.publish(library);
    sandbox.run(&format!("lock {SELECTION}")).succeeds();
    sandbox.empty_cache();
    sandbox.shell(&format!("mkdir wheels; mv files/{NCCL_WHEEL} wheels")).succeeds();
    sandbox
}

fn fetch(sandbox: &Sandbox, arguments: &str) -> Outcome {
    sandbox.run(&format!("fetch {SELECTION} --component nccl --no-deps --parts stubs --out out {arguments}"))
}

fn stub(sandbox: &Sandbox) -> String {
    sha256(&std::fs::read(sandbox.path(STUB)).unwrap())
}

fn edit_lock(sandbox: &Sandbox, edit: impl FnOnce(&mut toml::Table)) {
    let mut lock = sandbox.read("cudapin.lock").parse().unwrap();
    edit(&mut lock);
    sandbox.write("cudapin.lock", lock.to_string());
}

#[test]
fn a_stub_has_every_kind_of_symbol_and_a_program_linked_with_it_runs_on_the_library() {
    let sandbox = with_library(&LIBRARY);
    fetch(&sandbox, "--source wheels").succeeds().never_says("warning");
    sandbox.write("real/libnccl.so.2", &*LIBRARY);
    let interface = sandbox.interface_of(STUB);
    assert_eq!(interface, sandbox.interface_of("real/libnccl.so.2"));
    assert!(interface.contains("T answer@V1") && interface.contains("Parent 1: V1"), "{interface}");

    sandbox.write(
        "main.c",
        "#include <stdio.h>\nextern int counter, zeroes[1000], answer(void); extern const int constant;\n\
         extern __thread int per_thread;\n\
         int main(void) { printf(\"%d %d %d %d %d\", answer(), counter, constant, per_thread, zeroes[999]); }",
    );
    sandbox.shell("cc main.c -Lout/lib/stubs -lnccl; cc main.c real/libnccl.so.2 -o direct").succeeds();
    assert_eq!(sandbox.needs_of("a.out"), sandbox.needs_of("direct"));
    assert_eq!(sandbox.shell("LD_LIBRARY_PATH=real ./a.out").succeeds().stdout, "42 7 5 0 0");
}

#[test]
fn a_stub_that_is_called_or_whose_data_could_be_read_stops_the_program() {
    for (library, program) in [
        ("int answer(void) { return 42; }", "int answer(void); int main(void) { return answer() - 42; }"),
        ("int answer = 42;", "extern int answer; int main(void) { return answer - 42; }"),
    ] {
        let sandbox = with_library(&compile(library, ""));
        fetch(&sandbox, "--source wheels").succeeds();
        sandbox.write("main.c", program);
        sandbox.shell(&format!("cc main.c -Lout/lib/stubs -lnccl; cp {STUB} libnccl.so.2")).succeeds();
        let unreachable = sandbox.shell("eval \"$($CUDAPIN env out)\"; ./a.out || echo failed");
        unreachable.says("libnccl.so.2: cannot open").says("failed");
        sandbox.shell("LD_LIBRARY_PATH=. ./a.out || kill -l $?").says("libnccl.so.2 is a link stub").says("ILL");
    }
}

#[test]
fn every_way_of_arriving_gives_the_same_bytes_and_only_range_with_a_pin_is_cheap() {
    let sandbox = with_library(&LIBRARY);
    let server = Server::of_folder(sandbox.path("wheels"));
    let by_range = format!("--source {}", server.url);
    fetch(&sandbox, &by_range).succeeds();
    assert!(server.requests().len() == 2 && server.bytes() < 6000, "{} bytes", server.bytes());
    let expected = stub(&sandbox);
    fetch(&sandbox, "--offline --locked").succeeds().says("from the cache");
    assert_eq!(stub(&sandbox), expected);

    let wheel = nccl_wheel(&LIBRARY);
    let without_range = Server::start(move |_| Reply::new(200, wheel.clone()));
    let archive = tar(&[file("lib/libnccl.so.2", &*LIBRARY)]);
    let own = format!("--override nccl={}#sha256={}", sandbox.write("own.tar", &archive).display(), sha256(&archive));
    for arguments in ["--source wheels", &format!("--source {}", without_range.url), &own] {
        sandbox.empty_cache();
        fetch(&sandbox, arguments).succeeds();
        assert_eq!(stub(&sandbox), expected, "{arguments}");
    }
    assert_eq!(without_range.requests().len(), 1);

    sandbox.write("local/include/nccl.h", "#define NCCL_MAJOR 2\n#define NCCL_MINOR 99\n#define NCCL_PATCH 0\n");
    sandbox.write("local/lib/libnccl.so.2.98.0", compile("int older;", ""));
    sandbox.write("local/lib/libnccl.so.2.99.0", &*LIBRARY);
    let local = format!("LOCAL_NCCL_PATH=local $CUDAPIN fetch {SELECTION} --component nccl:stubs --no-deps --out out");
    sandbox.shell(&format!("ln -s libnccl.so.2.99.0 local/lib/libnccl.so.2; {local}")).succeeds();
    assert_eq!(stub(&sandbox), expected);

    let complete = sandbox.read("cudapin.lock");
    edit_lock(&sandbox, |lock| assert!(lock.remove("stubs").is_some()));
    sandbox.empty_cache();
    fetch(&sandbox, &format!("{by_range} --locked")).succeeds().says("since their stubs have no pins");
    assert!(server.bytes() > PADDING && stub(&sandbox) == expected);
    sandbox.run("lock --check --source files").succeeds();
    sandbox.run(&format!("lock --source files {by_range}")).succeeds();
    assert_eq!(sandbox.read("cudapin.lock"), complete);
}

#[test]
fn a_cache_that_has_only_the_headers_serves_no_request_for_stubs() {
    let sandbox = with_library(&LIBRARY);
    let server = Server::of_folder(sandbox.path("wheels"));
    let selection = format!("{SELECTION} --component nccl --no-deps --source {}", server.url);
    sandbox.run(&format!("prewarm {selection} --parts headers")).succeeds();
    let missing = format!("the stubs of {NCCL_WHEEL}");
    sandbox.run(&format!("prewarm {selection} --parts headers,stubs --check")).fails().says(&missing);
    sandbox.run(&format!("fetch {selection} --parts headers,stubs --offline --out out")).fails().says(NCCL_WHEEL);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_changed_byte_in_the_start_of_a_library_or_in_the_cache_never_reaches_a_stub() {
    let sandbox = with_library(&LIBRARY);
    let served = Arc::new(Mutex::new(nccl_wheel(&LIBRARY)));
    let server = Server::start({
        let served = served.clone();
        move |request| Reply::file(request, &served.lock().unwrap())
    });
    let source = format!("--source {}", server.url);
    fetch(&sandbox, &source).succeeds();
    let expected = stub(&sandbox);

    sandbox.shell("sed -i s/counter/cornter/ cache/parts-v1/*/symbols/*").succeeds();
    fetch(&sandbox, "--offline").fails().says("the cache lacks it");
    sandbox.run("cache verify").says("is changed");

    let start = server.requests()[1].range().unwrap().start;
    let mut refused = 0;
    for offset in (start..start + 900).step_by(23) {
        sandbox.shell("rm -rf out cache").succeeds();
        served.lock().unwrap()[offset] ^= 0x41;
        if fetch(&sandbox, &source).status == Some(0) {
            assert_eq!(stub(&sandbox), expected, "byte {offset}");
        } else {
            assert!(!sandbox.path("out").exists());
            refused += 1;
        }
        served.lock().unwrap()[offset] ^= 0x41;
    }
    assert!(refused > 15, "{refused}");
}

#[test]
fn a_pin_that_contradicts_the_wheel_is_an_error_that_lock_repairs() {
    let sandbox = with_library(&LIBRARY);
    let (right, server) = (sandbox.read("cudapin.lock"), Server::of_folder(sandbox.path("wheels")));
    for (field, value) in [("soname", "libevil.so.1"), ("dynsym", "64+99999999999"), ("path", "lib/libother.so.1")] {
        for source in ["wheels", &server.url] {
            edit_lock(&sandbox, |lock| lock["stubs"][0][field] = value.into());
            fetch(&sandbox, &format!("--source {source}")).fails().says("contradicts").says("run `cudapin lock`");
            sandbox.run("lock --check").fails().says("the stub pin of");
            sandbox.run("lock").succeeds();
            assert_eq!(sandbox.read("cudapin.lock"), right);
            sandbox.empty_cache();
        }
    }
}

#[test]
fn plugins_get_no_stub_and_a_deleted_pin_loses_none() {
    let library = |name: &str| file(&format!("lib/{name}.so.13"), compile("int f(void) { return 1; }", ""));
    let members = ["libnvrtc", "libnvrtc-builtins", "libnvrtc.alt"].map(library).to_vec();
    let sandbox = Sandbox::with_toolkit_wheels(&[("nvidia-cuda-nvrtc==13.99.1", members)], "--component nvrtc");
    let server = Server::of_folder(sandbox.path("files"));
    for _ in 0..2 {
        let arguments = format!("--cuda 13.99.0 --component nvrtc:stubs --source {}", server.url);
        sandbox.run(&format!("fetch {arguments} --out out")).succeeds();
        assert_eq!(sandbox.names_in("out/lib/stubs"), ["libnvrtc.alt.so", "libnvrtc.so"]);
        sandbox.empty_cache();
        edit_lock(&sandbox, |lock| assert!(lock["stubs"].as_array_mut().unwrap().pop().is_some()));
    }
}

#[test]
fn a_library_that_is_damaged_absurdly_large_or_for_another_cpu_is_named() {
    let number = |offset: usize| u64::from_le_bytes(LIBRARY[offset..offset + 8].try_into().unwrap()) as usize;
    // The offsets are those of e_shoff, and of sh_type, sh_offset and sh_size in a section header.
    let dynsym = (number(0x28)..).step_by(64).find(|header| LIBRARY[header + 4] == 11).unwrap();
    let last_symbol = number(dynsym + 24) + number(dynsym + 32) - 24;
    let cases: [(usize, &[u8], &str); 7] = [
        (0, b"#!", "not a 64-bit, little-endian ELF shared library"),
        (18, &[183], "built for another CPU: Arm, and not x86-64"),
        (18, &[21], "ELF machine 21"),
        (0x28, &[0xff; 8], "symbol tables are damaged"),
        (dynsym + 24, &[0x7f; 4], "beyond the end of the file"),
        (dynsym + 32, &[0x7f; 6], "larger than the limit of 64"),
        (last_symbol, &[0x7f; 4], "a name is missing"),
    ];
    for (offset, bytes, cause) in cases {
        let mut library = LIBRARY[..LIBRARY.len() - PADDING].to_vec();
        library[offset..offset + bytes.len()].copy_from_slice(bytes);
        let sandbox = with_library(&library);
        fetch(&sandbox, "--source wheels").fails().says("lib/libnccl.so.2").says(cause).says("hint");
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn an_archive_keeps_its_own_stubs_and_gets_the_others() {
    let sandbox = Sandbox::new();
    let nvrtc = vec![
        file("lib/stubs/libnvrtc.so", "NVIDIA's"),
        file("lib/libnvrtc.so.13", "never read"),
        file("lib/libnvrtc.alt.so.13", &*LIBRARY),
    ];
    sandbox.publish_archives("13.99.0", &[("cuda_nvrtc", "linux-x86_64", nvrtc)]);
    let selection = "--cuda 13.99.0 --component nvrtc --from redist";
    sandbox.run(&format!("lock {selection}")).succeeds();
    sandbox.run(&format!("fetch {selection} --parts stubs --out out")).succeeds().never_says("warning");
    assert_eq!(sandbox.read("out/lib/stubs/libnvrtc.so"), "NVIDIA's");
    assert!(sandbox.interface_of("out/lib/stubs/libnvrtc.alt.so").contains("answer@@V2"));
}

#[test]
fn a_default_tree_has_the_drivers_stub_from_the_headers_of_a_wheel() {
    let members = vec![file("include/cuda.h", "CUresult cuInit(unsigned);"), file("lib/libcudart.so.13", "runtime")];
    let wheels = [
        ("nvidia-cuda-runtime==13.99.1", members),
        ("nvidia-cuda-cccl==13.99.1", vec![file("include/nv/target", "")]),
        ("nvidia-cuda-crt==13.99.1", vec![file("include/crt/host_config.h", "")]),
    ];
    let sandbox = Sandbox::with_toolkit_wheels(&wheels, "--component cudart");
    let fetch = "fetch --cuda 13.99.0 --component cudart --no-deps --out out";
    sandbox.run(fetch).succeeds();
    assert_eq!(sandbox.names_in("out/lib/stubs"), ["libcuda.so"]);
    let interface = sandbox.interface_of("out/lib/stubs/libcuda.so");
    assert!(interface.contains("[libcuda.so.1]") && interface.contains("T cuInit\n"), "{interface}");
    sandbox.run(&format!("{fetch} --parts headers")).succeeds();
    assert!(!sandbox.path("out/lib").exists());
}

#[test]
fn filling_the_catalogs_pins_goes_on_where_it_stopped_and_leaves_the_cache_empty() {
    let sandbox = Sandbox::new();
    let mut wheels = "filename\tsha256\tyanked\n".to_owned();
    for version in ["2.98.0", "2.99.0"] {
        let name = format!("nvidia_nccl_cu13-{version}");
        let bytes = wheel(&name, &below("nvidia/nccl", &[file("lib/libnccl.so.2", &*LIBRARY)]), &[]);
        let filename = format!("{name}-py3-none-manylinux_2_18_x86_64.whl");
        wheels += &format!("{filename}\t{}\tfalse\n", sha256(&bytes));
        sandbox.write(&format!("files/{filename}"), bytes);
    }
    sandbox.write("tables/wheels.tsv", wheels);
    sandbox.shell("touch tables/{releases,manifests,parts,stubs,archives}.tsv").succeeds();
    sandbox.run("catalog tables --fill-pins *aarch64*").succeeds().never_says("pinned");
    sandbox.run("catalog tables --fill-pins --limit 1").succeeds().says("2.99.0").says("1 wheel left");
    sandbox.run("catalog tables --fill-pins").succeeds().says("2.98.0").never_says("2.99.0");
    assert_eq!(["parts", "stubs"].map(|name| sandbox.read(&format!("tables/{name}.tsv")).lines().count()), [3, 3]);
    assert!(sandbox.names_in("cache/parts-v1").is_empty());
}

#[test]
fn what_stands_in_for_a_library_links_but_is_never_loaded_or_taken_for_it() {
    let sandbox = with_library(&LIBRARY);
    fetch(&sandbox, "--source wheels").succeeds();
    sandbox.write("main.c", "int answer(void); int main(void) { return answer(); }");
    sandbox.write(
        "open.c",
        "#include <dlfcn.h>\nint main(int count, char** name) { return dlopen(name[1], RTLD_LAZY) != 0; }",
    );
    let script = "cc main.c -Lout/lib -lnccl; readelf -d a.out; cc open.c -ldl -o open
        eval \"$($CUDAPIN env out)\"; LD_LIBRARY_PATH+=:out/lib; export LD_LIBRARY_PATH; ./open libnccl.so; ./open libnccl.so.2";
    sandbox.shell(script).succeeds().says("[libnccl.so.2]");
    sandbox.write("out/include/nccl.h", "#define NCCL_MAJOR 2\n#define NCCL_MINOR 99\n#define NCCL_PATCH 0\n");
    let local = format!("LOCAL_NCCL_PATH=out $CUDAPIN fetch {SELECTION} --component nccl --no-deps --out copy");
    sandbox.shell(&local).fails().says("has no libnccl.so");
}

#[test]
fn aliases_callbacks_and_alignments_behave_as_with_the_library() {
    let source = "int counter = 1; extern int count __attribute__((weak, alias(\"counter\")));
        char before = 1, block[16] __attribute__((aligned(4096))) = {1};
        int required(void), optional(void) __attribute__((weak));
        int answer(void) { counter++; return required() + (optional ? optional() : 0); }";
    let library = compile(source, "");
    let sandbox = with_library(&[&library[..], &noise(PADDING, 1)].concat());
    sandbox.write("real/libnccl.so.2", &library);
    sandbox.write("required.c", "int required(void) { return 40; }");
    sandbox.write(
        "main.c",
        "#include <stdio.h>\nextern int count, answer(void); extern char before, block[16];\n\
         int optional(void) { return 2; }\n\
         int main(void) { char *volatile at = block; int sum = answer() * before;\n\
           printf(\"%d %d %d\", sum, count, (int)((long)at % 4096)); }",
    );
    let run = |linked: &str| {
        let build =
            format!("cc -c required.c; ar rc libown.a required.o; cc -O2 -no-pie -fno-pie main.c {linked} libown.a");
        sandbox.shell(&format!("{build}; LD_LIBRARY_PATH=real ./a.out")).succeeds().stdout
    };
    assert_eq!(run("real/libnccl.so.2"), "42 2 0");
    let server = Server::of_folder(sandbox.path("wheels"));
    for source in [&server.url, "wheels"] {
        fetch(&sandbox, &format!("--source {source}")).succeeds();
        sandbox.empty_cache();
        assert_eq!(run(STUB), "42 2 0", "{source}");
    }

    let archive = tar(&[file("lib/libnccl.so.2", compile("char huge __attribute__((aligned(1 << 17))) = 1;", ""))]);
    let own = format!("--override nccl={}#sha256={}", sandbox.write("own.tar", &archive).display(), sha256(&archive));
    fetch(&sandbox, &own).fails().says("aligned to more than 64 KiB");
}
